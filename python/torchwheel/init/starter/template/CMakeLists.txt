cmake_minimum_required(VERSION 3.25...4.1)
project(my_ops LANGUAGES CXX)

set(TORCHWHEEL_STABLE_ABI 2.10)
include(cmake/TorchWheel.cmake)

torchwheel_add_library(_C DESTINATION my_ops SOURCES
  csrc/ops.cpp
  csrc/swiglu_cpu.cpp
)
if(TORCHWHEEL_CUDA)
  target_sources(_C PRIVATE csrc/swiglu_cuda.cu)
endif()

target_compile_options(_C PRIVATE "$<$<COMPILE_LANGUAGE:CXX>:-Wall;-Wextra>")
# A function that is declared and never defined should fail here rather than on import.
target_link_options(_C PRIVATE LINKER:--no-undefined)
