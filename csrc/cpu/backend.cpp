// The CPU backend: shares rows out among torch's threads.
#include "backend.h"

#include <torch/csrc/stable/c/shim.h>
#include <torch/headeronly/util/shim_utils.h>

#include <sys/mman.h>

#include <algorithm>

#include "cpu/instruction_set.h"
#include "require.h"

namespace kernels {
namespace {

// Less work than this takes no longer than waking a thread for it.
constexpr int64_t kElementsPerThread = 16 * 1024;

template <typename Work>
void run(void (*kernel)(const Work&, int64_t, int64_t), const Work& work, int64_t rows,
         int64_t width) {
  const int64_t grain = std::max<int64_t>(kElementsPerThread / std::max<int64_t>(width, 1), 1);
  if (rows <= grain) return kernel(work, 0, rows);

  auto task = [&](int64_t begin, int64_t end) { kernel(work, begin, end); };
  const auto call = [](int64_t begin, int64_t end, void* context) {
    (*static_cast<decltype(task)*>(context))(begin, end);
  };
  TORCH_ERROR_CODE_CHECK(torch_parallel_for(0, rows, grain, call, &task));
}

// glibc maps a result this large afresh each time, and faulting it in 4 KiB at a time takes several
// times longer than computing it. The advice goes away with the mapping, and may be ignored.
void ask_for_huge_pages(const Rows& result, int64_t rows, DType dtype) {
  constexpr uintptr_t kAlwaysMapped = 32 << 20;
  constexpr uintptr_t kHugePage = 2 << 20;
  const uintptr_t size = rows * result.stride * (dtype == DType::kFloat32 ? 4 : 2);
  if (size < kAlwaysMapped) return;
  const uintptr_t skipped = -reinterpret_cast<uintptr_t>(result.data) % kHugePage;
  madvise(static_cast<char*>(result.data) + skipped, (size - skipped) / kHugePage * kHugePage,
          MADV_HUGEPAGE);
}

void rmsnorm(const RmsNorm& work, int32_t /*device*/) {
  if (work.out.data != work.x.data) ask_for_huge_pages(work.out, work.rows, work.dtype);
  run(cpu::active_kernels().rmsnorm, work, work.rows, work.width);
}

void silu_and_mul(const SiluAndMul& work, int32_t /*device*/) {
  ask_for_huge_pages(work.out, work.rows, work.dtype);
  run(cpu::active_kernels().silu_and_mul, work, work.rows, 2 * work.width);
}

void rotary(const Rotary& work, int32_t /*device*/) {
  // All positions first, so that an error leaves the query and the key as they were.
  for (int64_t token = 0; token < work.tokens; ++token) {
    const int64_t position = work.positions[token];
    require(0 <= position && position < work.cache_rows, "rotary_embedding: position ", position,
            " is out of range for a cos_sin_cache of ", work.cache_rows, " rows");
  }
  const int64_t width = (work.query.count + work.key.count) * 2 * work.pairs;
  run(cpu::active_kernels().rotary, work, work.tokens, width);
}

}  // namespace

const Backend kCpuBackend{rmsnorm, silu_and_mul, rotary};

}  // namespace kernels
