#include "cpu/instruction_set.h"

#include <algorithm>
#include <atomic>
#include <iterator>

namespace kernels::cpu {
namespace {

struct InstructionSet {
  const char* name;
  const Kernels& kernels;
  bool (*is_supported)();
};

// These mirror the flags in CMakeLists.txt. The builtin also asks whether the operating system
// saves the wide registers.
#ifdef __x86_64__
bool has_avx2() {
  return __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma") &&
         __builtin_cpu_supports("f16c");
}

bool has_avx512() {
  return has_avx2() && __builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512bw") &&
         __builtin_cpu_supports("avx512dq") && __builtin_cpu_supports("avx512vl");
}
#endif

constexpr InstructionSet kWidestFirst[] = {
#ifdef __x86_64__
    {"avx512", avx512, has_avx512},
    {"avx2", avx2, has_avx2},
#elif defined(__aarch64__)
    {"neon", neon, [] { return true; }},  // it uses only what armv8-a has
#endif
    {"baseline", baseline, [] { return true; }},
};

std::atomic<const InstructionSet*>& active() {
  static std::atomic<const InstructionSet*> chosen{
      std::find_if(std::begin(kWidestFirst), std::end(kWidestFirst),
                   [](const InstructionSet& set) { return set.is_supported(); })};
  return chosen;
}

}  // namespace

const Kernels& active_kernels() { return active().load()->kernels; }

std::string instruction_set() { return active().load()->name; }

bool use_instruction_set(const std::string& name) {
  for (const InstructionSet& set : kWidestFirst) {
    if (name == set.name && set.is_supported()) {
      active() = &set;
      return true;
    }
  }
  return false;
}

}  // namespace kernels::cpu
