// The CUDA kernels: a block for each row or token, with loops that cover any size of either.
#include "cuda/kernels.h"

#include <cuda_bf16.h>
#include <cuda_fp16.h>

#include <algorithm>

// The check on positions has to survive a release build.
#undef NDEBUG
#include <cassert>

#include "formulas.h"

namespace kernels::cuda {
namespace {

constexpr int kWarp = 32;
constexpr int kMaxThreads = 512;
constexpr int64_t kMaxBlocks = 1 << 20;
constexpr int kPackBytes = 16;  // the widest load that every architecture has

// Spelled out, since torch's usual flags turn off the implicit conversions.
KERNELS_INLINE float to_float(float x) { return x; }
KERNELS_INLINE float to_float(__half x) { return __half2float(x); }
KERNELS_INLINE float to_float(__nv_bfloat16 x) { return __bfloat162float(x); }
KERNELS_INLINE void assign(float& to, float x) { to = x; }
KERNELS_INLINE void assign(__half& to, float x) { to = __float2half_rn(x); }
KERNELS_INLINE void assign(__nv_bfloat16& to, float x) { to = __float2bfloat16_rn(x); }

// N elements that are loaded and stored as one.
template <typename T, int N>
struct alignas(sizeof(T) * N) Pack {
  T items[N];
};

template <typename T, int N>
KERNELS_INLINE Pack<T, N>* packs_at(const Rows& rows, int64_t row) {
  return reinterpret_cast<Pack<T, N>*>(row_at<T>(rows, row));
}

KERNELS_INLINE float warp_sum(float x) {
  for (int distance = kWarp / 2; distance > 0; distance /= 2) {
    x += __shfl_xor_sync(0xffffffff, x, distance);
  }
  return x;
}

// Every thread of the block, which is made of whole warps, must call this, and gets the sum.
KERNELS_INLINE float block_sum(float x) {
  __shared__ float of_warp[kMaxThreads / kWarp];
  const unsigned lane = threadIdx.x % kWarp;
  x = warp_sum(x);
  if (lane == 0) of_warp[threadIdx.x / kWarp] = x;
  __syncthreads();
  x = lane < blockDim.x / kWarp ? of_warp[lane] : 0.0f;
  __syncthreads();  // the next row writes of_warp again
  return warp_sum(x);
}

// A thread takes the same packs in both passes, so it reads back only what it wrote itself.
template <typename T, int N>
__global__ void __launch_bounds__(kMaxThreads) rmsnorm(const RmsNorm work) {
  const int64_t packs = work.width / N;
  const auto* weight = static_cast<const Pack<T, N>*>(work.weight);
  for (int64_t row = blockIdx.x; row < work.rows; row += gridDim.x) {
    const auto* x = packs_at<T, N>(work.x, row);
    auto* residual = work.residual.data ? packs_at<T, N>(work.residual, row) : nullptr;
    float squares = 0.0f;
    for (int64_t i = threadIdx.x; i < packs; i += blockDim.x) {
      Pack<T, N> v = x[i];
      if (residual) {
        const Pack<T, N> r = residual[i];
        for (int k = 0; k < N; ++k) assign(v.items[k], to_float(v.items[k]) + to_float(r.items[k]));
        residual[i] = v;
      }
      for (int k = 0; k < N; ++k) squares += to_float(v.items[k]) * to_float(v.items[k]);
    }

    const float scale = inverse_rms(block_sum(squares), work.width, work.eps);
    const auto* source = residual ? residual : x;
    auto* out = packs_at<T, N>(work.out, row);
    for (int64_t i = threadIdx.x; i < packs; i += blockDim.x) {
      Pack<T, N> v = source[i];
      const Pack<T, N> w = weight[i];
      for (int k = 0; k < N; ++k) {
        assign(v.items[k], to_float(v.items[k]) * scale * to_float(w.items[k]));
      }
      out[i] = v;
    }
  }
}

template <typename T, int N>
__global__ void __launch_bounds__(kMaxThreads) silu_and_mul(const SiluAndMul work) {
  const int64_t packs = work.width / N;
  for (int64_t row = blockIdx.x; row < work.rows; row += gridDim.x) {
    const auto* x = packs_at<T, N>(work.x, row);
    auto* out = packs_at<T, N>(work.out, row);
    for (int64_t i = threadIdx.x; i < packs; i += blockDim.x) {
      Pack<T, N> v = x[i];
      const Pack<T, N> up = x[packs + i];
      for (int k = 0; k < N; ++k) {
        const float gate = silu(to_float(v.items[k]), [](float y) { return expf(y); });
        assign(v.items[k], gate * to_float(up.items[k]));
      }
      out[i] = v;
    }
  }
}

// A warp for each head, a lane for each pair.
template <typename T>
__global__ void __launch_bounds__(kMaxThreads) rotary(const Rotary work) {
  const int64_t heads = work.query.count + work.key.count;
  for (int64_t token = blockIdx.x; token < work.tokens; token += gridDim.x) {
    // An error on the host would need a synchronisation; torch's own indexing asserts too.
    const int64_t position = work.positions[token];
    assert(0 <= position && position < work.cache_rows);
    const T* cos = row_at<T>(work.cache, position);
    const T* sin = cos + work.pairs;

    for (int64_t h = threadIdx.x / kWarp; h < heads; h += blockDim.x / kWarp) {
      T* head = h < work.query.count ? head_at<T>(work.query, token, h)
                                     : head_at<T>(work.key, token, h - work.query.count);
      for (int64_t i = threadIdx.x % kWarp; i < work.pairs; i += kWarp) {
        T& first = head[work.is_neox ? i : 2 * i];
        T& second = head[work.is_neox ? work.pairs + i : 2 * i + 1];
        float x = to_float(first);
        float y = to_float(second);
        rotate(x, y, to_float(cos[i]), to_float(sin[i]));
        assign(first, x);
        assign(second, y);
      }
    }
  }
}

// Queues a block for each row, with about `threads` threads in whole warps.
template <typename Work>
cudaError_t queue(void (*kernel)(Work), const Work& work, int64_t rows, int64_t threads,
                  cudaStream_t stream) {
  const int64_t warps = std::clamp<int64_t>((threads + kWarp - 1) / kWarp, 1, kMaxThreads / kWarp);
  const auto blocks = static_cast<unsigned>(std::min(rows, kMaxBlocks));
  kernel<<<blocks, static_cast<unsigned>(warps * kWarp), 0, stream>>>(work);
  return cudaGetLastError();
}

template <typename T>
constexpr int kPackSize = kPackBytes / sizeof(T);

// Whether every row begins on a pack.
template <typename T>
bool is_aligned(const void* data, int64_t stride) {
  return reinterpret_cast<uintptr_t>(data) % kPackBytes == 0 && stride % kPackSize<T> == 0;
}

template <typename T, typename... AllRows>
bool can_pack(int64_t width, const AllRows&... rows) {
  return width % kPackSize<T> == 0 && (is_aligned<T>(rows.data, rows.stride) && ...);
}

template <typename T>
cudaError_t launch_as(const RmsNorm& work, cudaStream_t stream) {
  constexpr int N = kPackSize<T>;
  if (can_pack<T>(work.width, work.out, work.x, work.residual) && is_aligned<T>(work.weight, 0)) {
    return queue(rmsnorm<T, N>, work, work.rows, work.width / N, stream);
  }
  return queue(rmsnorm<T, 1>, work, work.rows, work.width, stream);
}

template <typename T>
cudaError_t launch_as(const SiluAndMul& work, cudaStream_t stream) {
  constexpr int N = kPackSize<T>;
  if (can_pack<T>(work.width, work.out, work.x)) {
    return queue(silu_and_mul<T, N>, work, work.rows, work.width / N, stream);
  }
  return queue(silu_and_mul<T, 1>, work, work.rows, work.width, stream);
}

template <typename T>
cudaError_t launch_as(const Rotary& work, cudaStream_t stream) {
  return queue(rotary<T>, work, work.tokens, (work.query.count + work.key.count) * kWarp, stream);
}

template <typename Work>
cudaError_t launch_by_dtype(const Work& work, cudaStream_t stream) {
  if (work.dtype == DType::kFloat16) return launch_as<__half>(work, stream);
  if (work.dtype == DType::kBFloat16) return launch_as<__nv_bfloat16>(work, stream);
  return launch_as<float>(work, stream);
}

}  // namespace

cudaError_t launch(const RmsNorm& work, cudaStream_t stream) {
  return launch_by_dtype(work, stream);
}

cudaError_t launch(const SiluAndMul& work, cudaStream_t stream) {
  return launch_by_dtype(work, stream);
}

cudaError_t launch(const Rotary& work, cudaStream_t stream) {
  return launch_by_dtype(work, stream);
}

}  // namespace kernels::cuda
