// What an op hands to a device: checked, non-empty work as plain data. No torch header is needed
// on the far side, which keeps the files that are compiled many times over quick to compile.
#pragma once

#include <cstdint>

namespace kernels {

enum class DType { kFloat32, kFloat16, kBFloat16 };

// A matrix whose rows are dense. Strides count elements, here and below.
struct Rows {
  void* data;
  int64_t stride;
};

// For each token, `count` dense heads.
struct Heads {
  void* data;
  int64_t token_stride;
  int64_t head_stride;
  int64_t count;
};

// out = rmsnorm(x), or with a residual: residual += x, then out = rmsnorm(residual).
struct RmsNorm {
  DType dtype;
  int64_t rows;
  int64_t width;
  Rows out;  // x itself, or a new tensor
  Rows x;
  Rows residual;  // null data for none
  const void* weight;
  float eps;
};

// out = silu(x[:, :width]) * x[:, width:]
struct SiluAndMul {
  DType dtype;
  int64_t rows;
  int64_t width;
  Rows out;
  Rows x;
};

// Turns the first `pairs` pairs of each head by the angles of the token's position.
struct Rotary {
  DType dtype;
  int64_t tokens;
  int64_t pairs;
  bool is_neox;  // pair i is (i, pairs + i) rather than (2i, 2i + 1)
  Heads query;
  Heads key;
  const int64_t* positions;  // not checked yet: only the backend can read them
  Rows cache;                // a row for each position: `pairs` cosines, then `pairs` sines
  int64_t cache_rows;
};

// Each call queues or finishes its work on the given device, or throws std::runtime_error.
struct Backend {
  void (*rmsnorm)(const RmsNorm&, int32_t device);
  void (*silu_and_mul)(const SiluAndMul&, int32_t device);
  void (*rotary)(const Rotary&, int32_t device);
};

extern const Backend kCpuBackend;
extern const Backend kCudaBackend;

}  // namespace kernels
