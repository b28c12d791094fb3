// Enough of CUDA's execution model to run kernels.cu as plain C++. It is included before that file.
//
// Each thread of a block is a coroutine. A warp runs alone until it comes to a barrier, so it gets
// as far ahead of the others as a GPU may let it, and a missing barrier changes the result.
#pragma once

#include <cuda_bf16.h>
#include <cuda_fp16.h>
#include <cuda_runtime_api.h>
#include <ucontext.h>

#include <algorithm>
#include <functional>
#include <memory>
#include <stdexcept>
#include <vector>

#undef __global__
#undef __launch_bounds__
#undef __shared__
#define __global__
#define __launch_bounds__(threads)
#define __shared__ static               // one block runs at a time
#define cudaGetLastError() cudaSuccess  // a bad launch throws instead

inline uint3 threadIdx, blockIdx;
inline dim3 blockDim, gridDim;

namespace simulator {

constexpr unsigned kLanes = 32;
constexpr unsigned kMostThreads = 1024;
constexpr unsigned kMostBlocks = 2;  // so that every loop over the grid goes round
constexpr size_t kStackBytes = 32 << 10;

enum class Stop { kShuffle, kBarrier, kEnd };

struct Thread {
  ucontext_t context;
  std::unique_ptr<char[]> stack{new char[kStackBytes]};
  Stop stop;
  unsigned shuffles;
  float sent[2];  // in turns, since a lane goes on before the next has read what it sent
};

inline std::vector<Thread> threads(kMostThreads);
inline ucontext_t scheduler;
inline std::function<void()> kernel;

inline void stop_at(Stop stop) {
  threads[threadIdx.x].stop = stop;
  swapcontext(&threads[threadIdx.x].context, &scheduler);
}

inline void start(Thread& thread) {
  getcontext(&thread.context);
  thread.context.uc_stack = {thread.stack.get(), 0, kStackBytes};
  thread.stop = Stop::kBarrier;
  thread.shuffles = 0;
  makecontext(&thread.context, [] { kernel(), stop_at(Stop::kEnd); }, 0);
}

// Runs a warp to its next barrier or its end, and says which.
inline Stop advance(unsigned warp) {
  const Thread& first = threads[warp * kLanes];
  do {
    for (threadIdx.x = warp * kLanes; threadIdx.x < (warp + 1) * kLanes; ++threadIdx.x) {
      swapcontext(&scheduler, &threads[threadIdx.x].context);
      if (threads[threadIdx.x].stop != first.stop) throw std::logic_error("a warp has diverged");
    }
  } while (first.stop == Stop::kShuffle);
  return first.stop;
}

inline void run_block() {
  std::for_each_n(threads.begin(), blockDim.x, start);
  const unsigned warps = blockDim.x / kLanes;
  for (unsigned ended = 0; ended < warps;) {
    for (unsigned i = 0; i < warps; ++i) {
      ended += advance(blockIdx.x % 2 ? warps - 1 - i : i) == Stop::kEnd;
    }
    if (ended % warps) throw std::logic_error("a warp waits at a barrier that another has skipped");
  }
}

template <typename Work>
void launch(void (*function)(Work), unsigned blocks, unsigned block_size, size_t, cudaStream_t,
            const Work& work) {
  if (!blocks || !block_size || block_size % kLanes || block_size > kMostThreads) {
    throw std::logic_error("a launch has no blocks, or blocks that are not whole warps");
  }
  kernel = [&] { function(work); };
  gridDim = std::min(blocks, kMostBlocks);
  blockDim = block_size;
  for (blockIdx.x = 0; blockIdx.x < gridDim.x; ++blockIdx.x) run_block();
}

}  // namespace simulator

inline void __syncthreads() { simulator::stop_at(simulator::Stop::kBarrier); }

inline float __shfl_xor_sync(unsigned /*mask*/, float value, int distance) {
  using simulator::threads;
  const unsigned turn = threads[threadIdx.x].shuffles++ % 2;
  threads[threadIdx.x].sent[turn] = value;
  simulator::stop_at(simulator::Stop::kShuffle);
  return threads[threadIdx.x ^ distance].sent[turn];
}
