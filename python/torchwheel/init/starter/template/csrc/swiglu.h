// What the CPU and CUDA kernels of swiglu share: the checks, the dtypes and the formula.
//
// Only torch/csrc/stable, torch/headeronly and the C shims are in torch's stable ABI. With ATen,
// c10 or torch/extension.h, the library would work on one release of torch alone.
#pragma once

#include <torch/csrc/stable/ops.h>
#include <torch/csrc/stable/tensor.h>
#include <torch/headeronly/core/Dispatch_v2.h>
#include <torch/headeronly/util/Exception.h>

#include <cmath>
#include <cstdint>
#include <type_traits>

namespace swiglu {

using torch::headeronly::ScalarType;
using torch::stable::Tensor;

// Checks the arguments, then calls kernel(gate, up, out, size) on dense arrays that are not empty.
template <typename Kernel>
Tensor run(const Tensor& gate, const Tensor& up, const Kernel& kernel) {
  // The dispatcher checks none of this: one CUDA tensor is enough to get the CUDA kernel.
  STD_TORCH_CHECK(gate.device() == up.device(), "swiglu: gate and up must be on one device");
  STD_TORCH_CHECK(gate.sizes().equals(up.sizes()), "swiglu: gate and up must have one shape");
  STD_TORCH_CHECK(gate.scalar_type() == up.scalar_type(),
                  "swiglu: gate and up must have one dtype, not ", gate.scalar_type(), " and ",
                  up.scalar_type());

  // A slice or a transpose is copied. A tensor that is dense already is not.
  const Tensor dense_gate = torch::stable::contiguous(gate);
  const Tensor dense_up = torch::stable::contiguous(up);
  const Tensor out = torch::stable::new_empty(gate, gate.sizes());

  // Compiles the body once for each dtype, as scalar_t. Any other dtype is an error.
  THO_DISPATCH_V2(out.scalar_type(), "swiglu", AT_WRAP([&] {
                    if (out.numel() == 0) return;  // CUDA refuses a launch of no blocks
                    kernel(dense_gate.const_data_ptr<scalar_t>(),
                           dense_up.const_data_ptr<scalar_t>(), out.mutable_data_ptr<scalar_t>(),
                           out.numel());
                  }),
                  ScalarType::Double, ScalarType::Float, ScalarType::Half, ScalarType::BFloat16);
  return out;
}

// silu(gate) * up. The 16-bit dtypes are computed in float, and rounded once.
template <typename T>
C10_HOST_DEVICE T formula(T gate, T up) {
  using Wide = std::conditional_t<std::is_same_v<T, double>, double, float>;
  const Wide x = static_cast<Wide>(gate);
  return static_cast<T>(x / (1 + std::exp(-x)) * static_cast<Wide>(up));
}

}  // namespace swiglu
