// Which of the kernel tables runs: the widest that the machine supports.
#pragma once

#include <string>

#include "cpu/kernels.h"

namespace kernels::cpu {

const Kernels& active_kernels();

// "avx512", "avx2", "neon" or "baseline".
std::string instruction_set();

// For tests and benchmarks. Changes nothing and returns false if the machine lacks it.
bool use_instruction_set(const std::string& name);

}  // namespace kernels::cpu
