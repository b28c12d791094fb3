cmake_minimum_required(VERSION 3.25...4.1)
project(torchwheel_kernels LANGUAGES CXX)

set(TORCHWHEEL_STABLE_ABI 2.10)
include(python/torchwheel/helpers/TorchWheel.cmake)

include_directories(csrc)
add_compile_options("$<$<COMPILE_LANGUAGE:CXX>:-Wall;-Wextra>")

torchwheel_add_library(_C DESTINATION torchwheel_kernels SOURCES
  csrc/ops.cpp
  csrc/cpu/backend.cpp
  csrc/cpu/instruction_set.cpp
)
# A symbol that torch does not export should fail here rather than on import.
target_link_options(_C PRIVATE LINKER:--no-undefined)

# One copy of the CPU kernels. csrc/cpu/instruction_set.cpp asks the machine for the same flags.
function(add_cpu_kernels instruction_set)
  add_library(${instruction_set} OBJECT csrc/cpu/kernels.cpp)
  target_compile_features(${instruction_set} PRIVATE cxx_std_17)
  target_compile_definitions(${instruction_set} PRIVATE INSTRUCTION_SET=${instruction_set})
  target_compile_options(${instruction_set} PRIVATE -fno-math-errno ${ARGN})
  set_target_properties(${instruction_set} PROPERTIES
    POSITION_INDEPENDENT_CODE ON
    CXX_VISIBILITY_PRESET hidden
  )
  target_link_libraries(_C PRIVATE ${instruction_set})
endfunction()

add_cpu_kernels(baseline)
if(CMAKE_SYSTEM_PROCESSOR STREQUAL "x86_64")
  set(avx2_flags -mavx2 -mfma -mf16c)
  add_cpu_kernels(avx2 ${avx2_flags})
  add_cpu_kernels(avx512 ${avx2_flags} -mavx512f -mavx512bw -mavx512dq -mavx512vl)
elseif(CMAKE_SYSTEM_PROCESSOR STREQUAL "aarch64")
  add_cpu_kernels(neon -DKERNELS_NEON)
endif()

if(TORCHWHEEL_CUDA)
  target_sources(_C PRIVATE csrc/cuda/backend.cpp csrc/cuda/kernels.cu)
  target_compile_definitions(_C PRIVATE KERNELS_WITH_CUDA)
endif()
