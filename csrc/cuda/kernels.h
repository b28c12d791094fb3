// The CUDA kernels. Each is queued on a stream of the current device.
#pragma once

#include <cuda_runtime_api.h>

#include "backend.h"

namespace kernels::cuda {

cudaError_t launch(const RmsNorm& work, cudaStream_t stream);
cudaError_t launch(const SiluAndMul& work, cudaStream_t stream);
cudaError_t launch(const Rotary& work, cudaStream_t stream);

}  // namespace kernels::cuda
