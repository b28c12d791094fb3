// The CUDA backend: launches on the tensors' device and on torch's current stream there.
#include "backend.h"

#include <torch/csrc/inductor/aoti_torch/c/shim.h>
#include <torch/csrc/stable/accelerator.h>

#include "cuda/kernels.h"
#include "require.h"

namespace kernels {
namespace {

// This library has a CUDA runtime of its own, linked statically. It shares the driver's current
// context and streams with torch's, but not the last error, so torch cannot check our launches.
template <typename Work>
void run(const Work& work, int32_t device) {
  const torch::stable::accelerator::DeviceGuard guard(device);
  void* stream = nullptr;
  TORCH_ERROR_CODE_CHECK(aoti_torch_get_current_cuda_stream(device, &stream));
  const cudaError_t status = cuda::launch(work, static_cast<cudaStream_t>(stream));
  require(status == cudaSuccess, "torchwheel_kernels: cannot launch on cuda:", device, ": ",
          cudaGetErrorString(status), " (", cudaGetErrorName(status), ")");
}

}  // namespace

const Backend kCudaBackend{run<RmsNorm>, run<SiluAndMul>, run<Rotary>};

}  // namespace kernels
