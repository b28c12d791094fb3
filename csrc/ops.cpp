// The ops as torch sees them. Each checks its arguments, then describes the work to a backend.
#include <torch/csrc/stable/library.h>

#include <string>

#include "backend.h"
#include "checks.h"
#include "cpu/instruction_set.h"
#include "operand.h"

namespace kernels {
namespace {

template <const Backend& backend>
Tensor rmsnorm(const Tensor& x_, const Tensor& weight_, double eps) {
  const Operand x("x", x_), weight("weight", weight_);
  const DType dtype = check_rmsnorm("rmsnorm", x, weight, eps);
  const Operand out = allocate(x, x.shape());
  if (is_empty(out)) return out.tensor;

  const Staged x_rows(x), weights(weight);
  backend.rmsnorm({dtype, count(x, 0, x.dim - 1), x.width(), Rows{out.data, out.width()},
                   x_rows.rows(), Rows{}, weights.data(), static_cast<float>(eps)},
                  x.device);
  return out.tensor;
}

template <const Backend& backend>
void fused_add_rmsnorm(const Tensor& x_, const Tensor& residual_, const Tensor& weight_,
                       double eps) {
  const Operand x("x", x_, Access::kWrite), residual("residual", residual_, Access::kWrite);
  const Operand weight("weight", weight_);
  const DType dtype = check_fused_add_rmsnorm(x, residual, weight, eps);
  if (is_empty(x)) return;

  const Staged x_rows(x), residual_rows(residual), weights(weight);
  backend.rmsnorm({dtype, count(x, 0, x.dim - 1), x.width(), x_rows.rows(), x_rows.rows(),
                   residual_rows.rows(), weights.data(), static_cast<float>(eps)},
                  x.device);
  x_rows.write_back();
  residual_rows.write_back();
}

template <const Backend& backend>
Tensor silu_and_mul(const Tensor& x_) {
  const Operand x("x", x_);
  const DType dtype = check_silu_and_mul(x);
  std::vector<int64_t> shape = x.shape();
  shape.at(x.dim - 1) /= 2;
  const Operand out = allocate(x, shape);
  if (is_empty(out)) return out.tensor;

  const Staged x_rows(x);
  backend.silu_and_mul(
      {dtype, count(x, 0, x.dim - 1), out.width(), Rows{out.data, out.width()}, x_rows.rows()},
      x.device);
  return out.tensor;
}

template <const Backend& backend>
void rotary_embedding(const Tensor& positions_, const Tensor& query_, const Tensor& key_,
                      int64_t head_size, const Tensor& cache_, bool is_neox) {
  const Operand query("query", query_, Access::kWrite), key("key", key_, Access::kWrite);
  const Operand positions("positions", positions_), cache("cos_sin_cache", cache_);
  const DType dtype = check_rotary_embedding(positions, query, key, head_size, cache);
  if (is_empty(positions) || cache.width() == 0) return;

  const Staged query_heads(query, positions.dim, query.dim - 1);
  const Staged key_heads(key, positions.dim, key.dim - 1);
  const Staged position_list(positions, 0, 0), cache_rows(cache);
  backend.rotary(
      {dtype, count(positions, 0, positions.dim), cache.width() / 2, is_neox,
       query_heads.heads(head_size), key_heads.heads(head_size),
       static_cast<const int64_t*>(position_list.data()), cache_rows.rows(), cache.sizes[0]},
      query.device);
  query_heads.write_back();
  key_heads.write_back();
}

template <const Backend& backend, typename Library>
void implement(Library& library) {
  library.impl("rmsnorm", TORCH_BOX(&rmsnorm<backend>));
  library.impl("fused_add_rmsnorm", TORCH_BOX(&fused_add_rmsnorm<backend>));
  library.impl("silu_and_mul", TORCH_BOX(&silu_and_mul<backend>));
  library.impl("rotary_embedding", TORCH_BOX(&rotary_embedding<backend>));
}

}  // namespace

STABLE_TORCH_LIBRARY(torchwheel_kernels, library) {
  library.def("rmsnorm(Tensor x, Tensor weight, float eps=1e-6) -> Tensor");
  library.def(
      "fused_add_rmsnorm(Tensor(a!) x, Tensor(b!) residual, Tensor weight, float eps=1e-6) -> ()");
  library.def("silu_and_mul(Tensor x) -> Tensor");
  library.def(
      "rotary_embedding(Tensor positions, Tensor(a!) query, Tensor(b!) key, int head_size, "
      "Tensor cos_sin_cache, bool is_neox=True) -> ()");
  library.def("cpu_instruction_set() -> str");
  library.def("_use_cpu_instruction_set(str name) -> bool");
}

STABLE_TORCH_LIBRARY_IMPL(torchwheel_kernels, CompositeExplicitAutograd, library) {
  library.impl("cpu_instruction_set", TORCH_BOX(&cpu::instruction_set));
  library.impl("_use_cpu_instruction_set", TORCH_BOX(&cpu::use_instruction_set));
}

STABLE_TORCH_LIBRARY_IMPL(torchwheel_kernels, CPU, library) { implement<kCpuBackend>(library); }

#ifdef KERNELS_WITH_CUDA
STABLE_TORCH_LIBRARY_IMPL(torchwheel_kernels, CUDA, library) { implement<kCudaBackend>(library); }
#endif

}  // namespace kernels
