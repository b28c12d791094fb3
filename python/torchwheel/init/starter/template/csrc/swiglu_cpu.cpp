#include <torch/csrc/stable/library.h>

#include "swiglu.h"

namespace swiglu {
namespace {

constexpr int64_t kElementsPerThread = 16 * 1024;  // fewer are not worth waking a thread for

Tensor on_cpu(const Tensor& gate, const Tensor& up) {
  return run(gate, up, [](const auto* gates, const auto* ups, auto* out, int64_t size) {
    // On torch's own threads, so torch.set_num_threads applies.
    torch::stable::parallel_for(0, size, kElementsPerThread, [&](int64_t begin, int64_t end) {
      for (int64_t i = begin; i < end; ++i) out[i] = formula(gates[i], ups[i]);
    });
  });
}

}  // namespace

STABLE_TORCH_LIBRARY_IMPL(my_ops, CPU, m) {
  m.impl("swiglu", TORCH_BOX(&on_cpu));  // the name is the schema's, in ops.cpp
}

}  // namespace swiglu
