// Takes the place of csrc/cpu, so that the ops hand CPU tensors to the simulated CUDA kernels.
#include "cpu/instruction_set.h"
#include "cuda/kernels.h"

namespace kernels {

template <typename Work>
static void run(const Work& work, int32_t /*device*/) {
  cuda::launch(work, nullptr);
}

const Backend kCpuBackend{run<RmsNorm>, run<SiluAndMul>, run<Rotary>};

std::string cpu::instruction_set() { return "baseline"; }
bool cpu::use_instruction_set(const std::string& name) { return name == "baseline"; }

}  // namespace kernels
