// The arithmetic of the ops, written once: V is a float on a GPU and a vector of floats on a CPU.
#pragma once

#include <cstdint>

#include "backend.h"

// `static`, because the linker keeps one copy of an inline function for the whole library, and
// that could be the copy that was compiled for AVX-512.
#ifdef __CUDACC__
#define KERNELS_INLINE static __device__ __forceinline__
#else
#include <math.h>
#define KERNELS_INLINE static inline __attribute__((always_inline))
#endif

namespace kernels {

template <typename T>
KERNELS_INLINE T* row_at(const Rows& rows, int64_t row) {
  return static_cast<T*>(rows.data) + row * rows.stride;
}

template <typename T>
KERNELS_INLINE T* head_at(const Heads& heads, int64_t token, int64_t head) {
  return static_cast<T*>(heads.data) + token * heads.token_stride + head * heads.head_stride;
}

KERNELS_INLINE float inverse_rms(float sum_of_squares, int64_t width, float eps) {
  return 1.0f / sqrtf(sum_of_squares / static_cast<float>(width) + eps);
}

template <typename V, typename Exp>
KERNELS_INLINE V silu(V x, Exp exp) {
  return x / (1.0f + exp(-x));
}

template <typename V>
KERNELS_INLINE void rotate(V& x, V& y, V cos, V sin) {
  const V turned_x = x * cos - y * sin;
  y = y * cos + x * sin;
  x = turned_x;
}

}  // namespace kernels
