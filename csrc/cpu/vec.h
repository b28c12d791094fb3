// A vector of floats as wide as the compiler's flags allow, and its loads and stores.
//
// This header is compiled once for each instruction set, so all of it has internal linkage and it
// calls nothing inline from the standard library: the linker would keep one copy of such a
// function for all callers, and might keep the AVX-512 one.
#pragma once

#include <cstdint>
#include <utility>

#ifdef __AVX2__
// GCC 12 warns about its own AVX-512 header.
#pragma GCC diagnostic push
#pragma GCC diagnostic ignored "-Wmaybe-uninitialized"
#include <immintrin.h>
#pragma GCC diagnostic pop
#endif

// Every aarch64 compiler defines __ARM_NEON, so it could not tell this table from the baseline.
#ifdef KERNELS_NEON
#include <arm_neon.h>
#endif

#include "formulas.h"

namespace kernels::cpu {
namespace {

#if defined(__AVX512F__)
constexpr int kLanes = 16;
#elif defined(__AVX2__)
constexpr int kLanes = 8;
#else
constexpr int kLanes = 4;
#endif

using Vec = float __attribute__((vector_size(4 * kLanes)));
using Bits = uint32_t __attribute__((vector_size(4 * kLanes)));
using HalfBits = uint16_t __attribute__((vector_size(2 * kLanes)));

enum class Float16 : uint16_t {};
enum class BFloat16 : uint16_t {};

template <typename To, typename From>
KERNELS_INLINE To as(From from) {
  return reinterpret_cast<To>(from);
}

// GCC's generic conversions take several instructions where the processor has one.
#if defined(__AVX512F__)
KERNELS_INLINE Bits widen(HalfBits h) { return as<Bits>(_mm512_cvtepu16_epi32((__m256i)h)); }
KERNELS_INLINE HalfBits narrow(Bits b) { return as<HalfBits>(_mm512_cvtepi32_epi16((__m512i)b)); }
KERNELS_INLINE Vec from_float16(HalfBits h) { return _mm512_cvtph_ps((__m256i)h); }
KERNELS_INLINE HalfBits to_float16(Vec v) {
  return as<HalfBits>(_mm512_cvtps_ph(v, _MM_FROUND_TO_NEAREST_INT));
}
#elif defined(__AVX2__)
KERNELS_INLINE Bits widen(HalfBits h) { return as<Bits>(_mm256_cvtepu16_epi32((__m128i)h)); }
KERNELS_INLINE HalfBits narrow(Bits b) {
  const auto both = (__m256i)b;
  return as<HalfBits>(
      _mm_packus_epi32(_mm256_castsi256_si128(both), _mm256_extracti128_si256(both, 1)));
}
KERNELS_INLINE Vec from_float16(HalfBits h) { return _mm256_cvtph_ps((__m128i)h); }
KERNELS_INLINE HalfBits to_float16(Vec v) {
  return as<HalfBits>(_mm256_cvtps_ph(v, _MM_FROUND_TO_NEAREST_INT));
}
#elif defined(KERNELS_NEON)
KERNELS_INLINE Vec from_float16(HalfBits h) { return vcvt_f32_f16(vreinterpret_f16_u16(h)); }
KERNELS_INLINE HalfBits to_float16(Vec v) { return vreinterpret_u16_f16(vcvt_f16_f32(v)); }
#else
KERNELS_INLINE Bits widen(HalfBits h) { return __builtin_convertvector(h, Bits); }
KERNELS_INLINE HalfBits narrow(Bits b) { return __builtin_convertvector(b, HalfBits); }

// float16 has an exponent bias of 15 to float32's 127, and 13 fewer bits of mantissa.
constexpr uint32_t kRebias = (127 - 15) << 23;
// In [0.5, 1) a float32 steps by 2^-24, which is the step of a subnormal float16.
constexpr uint32_t kOneHalf = 0x3f000000;

KERNELS_INLINE Vec from_float16(HalfBits h) {
  const Bits sign = (widen(h) & 0x8000) << 16;
  const Bits magnitude = widen(h) & 0x7fff;
  const Bits normal = (magnitude << 13) + kRebias;
  const Bits subnormal = as<Bits>(as<Vec>(magnitude | kOneHalf) - 0.5f);
  const Bits finite = magnitude < 0x0400 ? subnormal : normal;
  return as<Vec>(sign | (magnitude >= 0x7c00 ? normal + kRebias : finite));
}

KERNELS_INLINE HalfBits to_float16(Vec v) {
  const Bits sign = (as<Bits>(v) >> 16) & 0x8000;
  const Bits bits = as<Bits>(v) & 0x7fffffff;
  const Vec magnitude = as<Vec>(bits);
  const Bits normal = (bits - kRebias + 0x0fff + ((bits >> 13) & 1)) >> 13;
  const Bits subnormal = as<Bits>(magnitude + 0.5f) - kOneHalf;
  const Bits finite = magnitude < 0x1p-14f ? subnormal : normal;
  const Bits infinite_or_nan = 0x7c00 | (as<Bits>(v != v) & 0x0200);
  return narrow(sign | (magnitude < 0x1p16f ? finite : infinite_or_nan));
}
#endif

// A bfloat16 is the high half of a float32. A NaN needs no case of its own: those that arithmetic
// makes, or passes on from a bfloat16, have a low half of zeros, so rounding cannot carry.
#ifdef KERNELS_NEON
KERNELS_INLINE Vec from_bfloat16(HalfBits h) { return as<Vec>(vshll_n_u16(h, 16)); }
// raddhn rounds a tie up, so an even high half first loses one. Not vaddhn with 0x7fff: GCC 14
// takes that for raddhn's own 0x8000.
KERNELS_INLINE HalfBits to_bfloat16(Vec v) {
  return vraddhn_u32(as<Bits>(v), vceqzq_u32(as<Bits>(v) & 0x10000));
}
#else
KERNELS_INLINE Vec from_bfloat16(HalfBits h) { return as<Vec>(widen(h) << 16); }
KERNELS_INLINE HalfBits to_bfloat16(Vec v) {
  const Bits bits = as<Bits>(v);
  return narrow((bits + 0x7fff + ((bits >> 16) & 1)) >> 16);
}
#endif

// How T lies in memory, and the way from there to floats and back, rounding to nearest even.
template <typename T>
struct Format;

template <>
struct Format<float> {
  using Stored = Vec;
  static Vec decode(Vec v) { return v; }
  static Vec encode(Vec v) { return v; }
};

template <>
struct Format<Float16> {
  using Stored = HalfBits;
  static Vec decode(HalfBits h) { return from_float16(h); }
  static HalfBits encode(Vec v) { return to_float16(v); }
};

template <>
struct Format<BFloat16> {
  using Stored = HalfBits;
  static Vec decode(HalfBits h) { return from_bfloat16(h); }
  static HalfBits encode(Vec v) { return to_bfloat16(v); }
};

// Copies `size` bytes, at most a Stored, between memory and a register; the rest reads as zero.
#ifdef __AVX512F__
KERNELS_INLINE uint64_t first_bytes(int64_t size) { return (uint64_t{1} << size) - 1; }
KERNELS_INLINE void read_part(Vec& to, const void* from, int64_t size) {
  to = as<Vec>(_mm512_maskz_loadu_epi8(first_bytes(size), from));
}
KERNELS_INLINE void read_part(HalfBits& to, const void* from, int64_t size) {
  to = as<HalfBits>(_mm256_maskz_loadu_epi8(first_bytes(size), from));
}
KERNELS_INLINE void write_part(void* to, Vec from, int64_t size) {
  _mm512_mask_storeu_epi8(to, first_bytes(size), (__m512i)from);
}
KERNELS_INLINE void write_part(void* to, HalfBits from, int64_t size) {
  _mm256_mask_storeu_epi8(to, first_bytes(size), (__m256i)from);
}
#else
template <typename Stored>
KERNELS_INLINE void read_part(Stored& to, const void* from, int64_t size) {
  to = Stored{};
  __builtin_memcpy(&to, from, size);
}
template <typename Stored>
KERNELS_INLINE void write_part(void* to, Stored from, int64_t size) {
  __builtin_memcpy(to, &from, size);
}
#endif

// The first n elements, at any alignment. The other lanes are zero.
template <typename T>
KERNELS_INLINE Vec load(const T* from, int64_t n) {
  typename Format<T>::Stored stored;
  if (n == kLanes) {
    __builtin_memcpy(&stored, from, sizeof stored);
  } else {
    read_part(stored, from, n * sizeof(T));
  }
  return Format<T>::decode(stored);
}

// Stores the first n lanes, and returns v as it was rounded.
template <typename T>
KERNELS_INLINE Vec store(T* to, int64_t n, Vec v) {
  const auto stored = Format<T>::encode(v);
  if (n == kLanes) {
    __builtin_memcpy(to, &stored, sizeof stored);
  } else {
    write_part(to, stored, n * sizeof(T));
  }
  return Format<T>::decode(stored);
}

// Calls step(i, n) over [begin, end), where n is kLanes but for a last, shorter step.
template <typename Step>
KERNELS_INLINE void for_vectors(int64_t begin, int64_t end, Step step) {
  int64_t i = begin;
  for (; i + kLanes <= end; i += kLanes) step(i, kLanes);
  if (i < end) step(i, end - i);
}

// `clamp` turns a NaN into one of its bounds.
#ifdef KERNELS_NEON
KERNELS_INLINE float sum_lanes(Vec v) { return vaddvq_f32(v); }
KERNELS_INLINE Vec clamp(Vec v, float low, float high) {
  return vminnmq_f32(vmaxnmq_f32(v, vdupq_n_f32(low)), vdupq_n_f32(high));
}
#else
KERNELS_INLINE float sum_lanes(Vec v) {
  float sum = 0;
  for (int lane = 0; lane < kLanes; ++lane) sum += v[lane];
  return sum;
}
KERNELS_INLINE Vec clamp(Vec v, float low, float high) {
  v = v > low ? v : low;
  return v < high ? v : high;
}
#endif

constexpr auto kEachLane = std::make_integer_sequence<int, kLanes>{};

// a0 b0 a1 b1 ... in (low, high) becomes a0 a1 ... in `low` and b0 b1 ... in `high`.
template <int... I>
KERNELS_INLINE void unzip(Vec& low, Vec& high, std::integer_sequence<int, I...>) {
  const Vec even = __builtin_shuffle(low, high, Bits{2 * I...});
  high = __builtin_shuffle(low, high, Bits{2 * I + 1 ...});
  low = even;
}

// The inverse of unzip.
template <int... I>
KERNELS_INLINE void zip(Vec& low, Vec& high, std::integer_sequence<int, I...>) {
  constexpr Bits kFirstHalves{I / 2 + I % 2 * kLanes...};
  const Vec first = __builtin_shuffle(low, high, kFirstHalves);
  high = __builtin_shuffle(low, high, kFirstHalves + kLanes / 2);
  low = first;
}

}  // namespace
}  // namespace kernels::cpu
