// The CPU kernels, of which the library holds one table for each instruction set.
#pragma once

#include "backend.h"

namespace kernels::cpu {

// Each does rows (or tokens) [begin, end) on the calling thread.
struct Kernels {
  void (*rmsnorm)(const RmsNorm&, int64_t begin, int64_t end);
  void (*silu_and_mul)(const SiluAndMul&, int64_t begin, int64_t end);
  void (*rotary)(const Rotary&, int64_t begin, int64_t end);
};

extern const Kernels baseline;
extern const Kernels avx2;
extern const Kernels avx512;
extern const Kernels neon;

}  // namespace kernels::cpu
