#include <cuda_runtime.h>
#include <torch/csrc/inductor/aoti_torch/c/shim.h>
#include <torch/csrc/stable/accelerator.h>
#include <torch/csrc/stable/library.h>

#include <algorithm>

#include "swiglu.h"

namespace swiglu {
namespace {

constexpr int kThreads = 256;
constexpr int64_t kMaxBlocks = 1 << 16;  // enough to fill a GPU; the kernel loops over the rest

template <typename T>
__global__ void kernel(const T* gates, const T* ups, T* out, int64_t size) {
  // In 64 bits, since a tensor can have more than 2^31 elements.
  const int64_t first = int64_t{blockIdx.x} * blockDim.x + threadIdx.x;
  const int64_t step = int64_t{gridDim.x} * blockDim.x;
  for (int64_t i = first; i < size; i += step) out[i] = formula(gates[i], ups[i]);
}

Tensor on_cuda(const Tensor& gate, const Tensor& up) {
  return run(gate, up, [&](const auto* gates, const auto* ups, auto* out, int64_t size) {
    // The tensors' GPU need not be the current one.
    const torch::stable::accelerator::DeviceGuard guard(gate.get_device_index());
    // On any other stream than torch's current one, the kernel would race with torch's own.
    void* stream = nullptr;
    TORCH_ERROR_CODE_CHECK(aoti_torch_get_current_cuda_stream(gate.get_device_index(), &stream));

    const auto blocks = static_cast<int>(std::min((size + kThreads - 1) / kThreads, kMaxBlocks));
    kernel<<<blocks, kThreads, 0, static_cast<cudaStream_t>(stream)>>>(gates, ups, out, size);
    // This library has its own copy of the CUDA runtime, so torch would never see this error.
    const cudaError_t status = cudaGetLastError();
    STD_TORCH_CHECK(status == cudaSuccess, "swiglu: cannot launch: ", cudaGetErrorString(status));
  });
}

}  // namespace

STABLE_TORCH_LIBRARY_IMPL(my_ops, CUDA, m) {
  m.impl("swiglu", TORCH_BOX(&on_cuda));  // the name is the schema's, in ops.cpp
}

}  // namespace swiglu
