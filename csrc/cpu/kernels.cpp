// The CPU kernels. Compiled once for each instruction set, with INSTRUCTION_SET naming the table,
// which is the only symbol that this file may export (see vec.h).
#include "cpu/kernels.h"

#include "cpu/vec.h"
#include "formulas.h"

namespace kernels::cpu {
namespace {

// e^x as 2^k * e^r, with |r| <= ln(2) / 2. Made for 1 + e^x: it stops falling at e^-30, which
// keeps slow subnormals away, and it does not pass a NaN on.
KERNELS_INLINE Vec exp_for_sigmoid(Vec x) {
  constexpr float kLog2E = 1.44269504f;
  constexpr float kLn2High = 0.693359375f;  // so few bits that k * kLn2High is exact
  constexpr float kLn2Low = -2.12194440e-4f;
  // Adding this rounds to an integer k, and leaves the exponent field of 2^(k - 1) in the low bits.
  // 2^k itself would overflow a little before e^x does.
  constexpr float kShifter = 0x1.8p23f + 126;

  x = clamp(x, -30.0f, 89.0f);
  const Vec shifted = x * kLog2E + kShifter;
  const Vec k = shifted - kShifter;
  const Vec r = x - k * kLn2High - k * kLn2Low;
  Vec twice_exp_r = r * (2.0f / 720) + 2.0f / 120;  // Taylor's series
  twice_exp_r = twice_exp_r * r + 2.0f / 24;
  twice_exp_r = twice_exp_r * r + 2.0f / 6;
  twice_exp_r = twice_exp_r * r + 2.0f / 2;
  twice_exp_r = twice_exp_r * r + 2.0f;
  twice_exp_r = twice_exp_r * r + 2.0f;
  return twice_exp_r * as<Vec>(as<Bits>(shifted) << 23);
}

// The sum of the squares of value(i, n) over a row.
template <typename Value>
KERNELS_INLINE float sum_of_squares(int64_t width, Value value) {
  constexpr int kChains = 4;        // independent sums hide the latency of an addition
  constexpr int64_t kBlock = 8192;  // short sums keep a long row accurate
  double total = 0;
  for (int64_t i = 0; i < width;) {
    const int64_t end = width - i < kBlock ? width : i + kBlock;
    Vec sums[kChains] = {};
    const auto add = [&](int chain, int64_t at, int64_t n) {
      const Vec v = value(at, n);
      sums[chain] += v * v;
    };
    for (; i + kChains * kLanes <= end; i += kChains * kLanes) {
      for (int chain = 0; chain < kChains; ++chain) add(chain, i + chain * kLanes, kLanes);
    }
    for_vectors(i, end, [&](int64_t at, int64_t n) { add(0, at, n); });
    total += sum_lanes((sums[0] + sums[1]) + (sums[2] + sums[3]));
    i = end;
  }
  return static_cast<float>(total);
}

template <typename T>
void run(const RmsNorm& work, int64_t row) {
  const T* x = row_at<T>(work.x, row);
  float squares;
  if (work.residual.data) {
    T* residual = row_at<T>(work.residual, row);
    squares = sum_of_squares(work.width, [&](int64_t i, int64_t n) {
      return store(residual + i, n, load(residual + i, n) + load(x + i, n));
    });
    x = residual;
  } else {
    squares = sum_of_squares(work.width, [&](int64_t i, int64_t n) { return load(x + i, n); });
  }

  const float scale = inverse_rms(squares, work.width, work.eps);
  const T* weight = static_cast<const T*>(work.weight);
  T* out = row_at<T>(work.out, row);
  for_vectors(0, work.width, [&](int64_t i, int64_t n) {
    store(out + i, n, load(x + i, n) * scale * load(weight + i, n));
  });
}

template <typename T>
void run(const SiluAndMul& work, int64_t row) {
  const T* gate = row_at<T>(work.x, row);
  const T* up = gate + work.width;
  T* out = row_at<T>(work.out, row);
  for_vectors(0, work.width, [&](int64_t i, int64_t n) {
    store(out + i, n,
          silu(load(gate + i, n), [](Vec x) { return exp_for_sigmoid(x); }) * load(up + i, n));
  });
}

template <typename T>
KERNELS_INLINE void rotate_halves(T* head, const T* cos, const T* sin, int64_t pairs) {
  for_vectors(0, pairs, [&](int64_t i, int64_t n) {
    Vec x = load(head + i, n);
    Vec y = load(head + pairs + i, n);
    rotate(x, y, load(cos + i, n), load(sin + i, n));
    store(head + i, n, x);
    store(head + pairs + i, n, y);
  });
}

template <typename T>
KERNELS_INLINE void rotate_neighbours(T* head, const T* cos, const T* sin, int64_t pairs) {
  for_vectors(0, pairs, [&](int64_t i, int64_t n) {
    const int64_t n_low = 2 * n < kLanes ? 2 * n : kLanes;
    const int64_t n_high = 2 * n - n_low;
    T* low = head + 2 * i;
    Vec x = load(low, n_low);
    Vec y = load(low + n_low, n_high);
    unzip(x, y, kEachLane);
    rotate(x, y, load(cos + i, n), load(sin + i, n));
    zip(x, y, kEachLane);
    store(low, n_low, x);
    store(low + n_low, n_high, y);
  });
}

template <typename T>
void run(const Rotary& work, int64_t token) {
  const int64_t pairs = work.pairs;
  const T* cos = row_at<T>(work.cache, work.positions[token]);
  const T* sin = cos + pairs;
  const Heads query_and_key[] = {work.query, work.key};
  for (const Heads heads : query_and_key) {
    for (int64_t h = 0; h < heads.count; ++h) {
      T* head = head_at<T>(heads, token, h);
      work.is_neox ? rotate_halves(head, cos, sin, pairs)
                   : rotate_neighbours(head, cos, sin, pairs);
    }
  }
}

// Flattened, so that a full step's length is a constant wherever it is tested.
template <typename Work>
__attribute__((flatten)) void run_rows(const Work& work, int64_t begin, int64_t end) {
  for (int64_t row = begin; row < end; ++row) {
    switch (work.dtype) {
      case DType::kFloat32:
        run<float>(work, row);
        break;
      case DType::kFloat16:
        run<Float16>(work, row);
        break;
      case DType::kBFloat16:
        run<BFloat16>(work, row);
        break;
    }
  }
}

}  // namespace

// constexpr, so that no code from this file runs while the library loads.
constexpr Kernels INSTRUCTION_SET{run_rows<RmsNorm>, run_rows<SiluAndMul>, run_rows<Rotary>};

}  // namespace kernels::cpu
