# Builds PyTorch extensions on Linux, with no GPU and without importing torch. It works with or
# without the torchwheel tool. Include it once, in the top CMakeLists.txt, after project().
#
#   TORCHWHEEL_CUDA         whether to build for CUDA; by default, what the tool's target says
#   TORCHWHEEL_ROCM         the same for ROCm, whose kernels are .hip files
#   TORCHWHEEL_XPU          the same for Intel's GPUs, which takes icpx as the C++ compiler
#   TORCHWHEEL_STABLE_ABI   the oldest torch to run on, such as 2.10; unset for the classic ABI
#   TorchWheel::torch       torch's headers, libraries and flags, for any target
#   torchwheel_add_library(<name> [PYTHON] DESTINATION <package folder> SOURCES <file>...)
#
# Set the variables before the include. Names that begin with an underscore are private.

include_guard(GLOBAL)
cmake_policy(VERSION 3.25...4.1)

# Sets _torchwheel_{root,version,variant,cuda}. Nothing is cached, so a build folder that is kept
# cannot remember another torch.
function(_torchwheel_find_torch)
  execute_process(
    COMMAND "${Python_EXECUTABLE}" -X utf8 -c
      "from importlib.util import find_spec; print(find_spec('torch').origin)"
    OUTPUT_VARIABLE init OUTPUT_STRIP_TRAILING_WHITESPACE ERROR_QUIET
  )
  cmake_path(GET init PARENT_PATH root)
  if(NOT root OR NOT EXISTS "${root}/version.py")
    message(FATAL_ERROR
      "torch is not installed for ${Python_EXECUTABLE}. Add it to build-system.requires.")
  endif()
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS "${root}/version.py")

  file(READ "${root}/version.py" text)
  if(NOT text MATCHES "__version__[^=\n]*= *['\"]([^'\"+]+)")
    message(FATAL_ERROR "${root}/version.py does not say which torch it is.")
  endif()
  set(_torchwheel_version "${CMAKE_MATCH_1}" PARENT_SCOPE)
  set(_torchwheel_root "${root}" PARENT_SCOPE)
  set(_torchwheel_cuda "" PARENT_SCOPE)
  if(text MATCHES "\ncuda[^=\n]*= *['\"]([0-9]+)\\.([0-9]+)")
    set(_torchwheel_variant "cu${CMAKE_MATCH_1}${CMAKE_MATCH_2}" PARENT_SCOPE)
    set(_torchwheel_cuda "${CMAKE_MATCH_1}" PARENT_SCOPE)
  elseif(text MATCHES "\nhip[^=\n]*= *['\"]")
    set(_torchwheel_variant "rocm" PARENT_SCOPE)  # HIP's version does not tell ROCm's
  elseif(text MATCHES "\nxpu *(:[^=\n]*)?= *['\"]|\\+xpu['\"]")
    set(_torchwheel_variant "xpu" PARENT_SCOPE)
  else()
    set(_torchwheel_variant "cpu" PARENT_SCOPE)
  endif()
endfunction()

# Stops if the torch that was found, the project's variables and the tool's disagree.
function(_torchwheel_check)
  set(found "torch ${_torchwheel_version} (${_torchwheel_variant}) in ${_torchwheel_root}")
  set(target "$ENV{TORCHWHEEL_TARGET}")
  set(release "$ENV{TORCHWHEEL_TORCH_VERSION}")
  set(floor "$ENV{TORCHWHEEL_STABLE_ABI}")
  string(REGEX REPLACE "^rocm.*" "rocm" variant "${target}")
  if(release AND NOT release VERSION_EQUAL _torchwheel_version)
    message(FATAL_ERROR "This build is for torch ${release}, but found ${found}.")
  elseif(target AND NOT variant STREQUAL _torchwheel_variant)
    message(FATAL_ERROR "This build is for the ${target} target, but found ${found}.")
  elseif(TORCHWHEEL_CUDA AND NOT _torchwheel_cuda)
    message(FATAL_ERROR "TORCHWHEEL_CUDA is on, which needs a CUDA torch, but found ${found}.")
  elseif(TORCHWHEEL_ROCM AND NOT _torchwheel_variant STREQUAL "rocm")
    message(FATAL_ERROR "TORCHWHEEL_ROCM is on, which needs a ROCm torch, but found ${found}.")
  elseif(TORCHWHEEL_XPU AND NOT _torchwheel_variant STREQUAL "xpu")
    message(FATAL_ERROR "TORCHWHEEL_XPU is on, which needs an XPU torch, but found ${found}.")
  elseif(_torchwheel_switch AND NOT ${_torchwheel_switch})
    message(FATAL_ERROR "This build is for the ${target} target, but ${_torchwheel_switch} is off.")
  elseif(TORCHWHEEL_XPU AND NOT CMAKE_CXX_COMPILER_ID STREQUAL "IntelLLVM")
    message(FATAL_ERROR "CMake compiles SYCL with the C++ compiler, which is "
      "${CMAKE_CXX_COMPILER}. Set CXX to icpx, as in env = { CXX = \"icpx\" }.")
  elseif(floor AND NOT floor VERSION_EQUAL TORCHWHEEL_STABLE_ABI)
    message(FATAL_ERROR "torchwheel's stable-abi is ${floor}, but the project sets "
      "TORCHWHEEL_STABLE_ABI to '${TORCHWHEEL_STABLE_ABI}'. Make them the same.")
  elseif(TORCHWHEEL_STABLE_ABI AND (NOT TORCHWHEEL_STABLE_ABI MATCHES "^[0-9]+\\.[0-9]+(\\.0)?$"
         OR TORCHWHEEL_STABLE_ABI VERSION_LESS 2.9))
    message(FATAL_ERROR
      "TORCHWHEEL_STABLE_ABI must be 2.9 or a later minor release, not '${TORCHWHEEL_STABLE_ABI}'.")
  elseif(TORCHWHEEL_STABLE_ABI AND _torchwheel_version VERSION_LESS TORCHWHEEL_STABLE_ABI)
    message(FATAL_ERROR
      "The stable ABI of ${TORCHWHEEL_STABLE_ABI} needs that torch or a newer one, "
      "but found ${found}.")
  endif()
  message(STATUS "Found ${found}")
endfunction()

# Turns TORCH_CUDA_ARCH_LIST, such as "8.0;9.0a;12.0+PTX", into CMAKE_CUDA_ARCHITECTURES.
function(_torchwheel_read_archs)
  string(REGEX MATCHALL "[^; ]+" items "$ENV{TORCH_CUDA_ARCH_LIST}")
  set(archs "")
  foreach(item IN LISTS items)
    if(NOT item MATCHES "^([0-9]+)\\.([0-9][af]?)(\\+PTX)?$")
      message(FATAL_ERROR
        "TORCH_CUDA_ARCH_LIST holds '${item}'. Write numbers, such as 8.0, 9.0a or 12.0+PTX.")
    elseif(CMAKE_MATCH_3)
      list(APPEND archs "${CMAKE_MATCH_1}${CMAKE_MATCH_2}")
    else()
      list(APPEND archs "${CMAKE_MATCH_1}${CMAKE_MATCH_2}-real")
    endif()
  endforeach()
  if(archs)
    set(CMAKE_CUDA_ARCHITECTURES "${archs}" PARENT_SCOPE)
  elseif(NOT DEFINED CMAKE_CUDA_ARCHITECTURES AND NOT DEFINED ENV{CUDAARCHS})
    message(FATAL_ERROR "Say which GPUs to build for, such as TORCH_CUDA_ARCH_LIST='8.0;9.0+PTX'.")
  endif()
endfunction()

# Turns PYTORCH_ROCM_ARCH, such as "gfx90a;gfx942", into CMAKE_HIP_ARCHITECTURES.
function(_torchwheel_read_gfx_archs)
  string(REGEX MATCHALL "[^;, ]+" archs "$ENV{PYTORCH_ROCM_ARCH}")
  if(archs)
    set(CMAKE_HIP_ARCHITECTURES "${archs}" PARENT_SCOPE)
  elseif(NOT DEFINED CMAKE_HIP_ARCHITECTURES)
    message(FATAL_ERROR "Say which GPUs to build for, such as PYTORCH_ROCM_ARCH='gfx90a;gfx942'.")
  endif()
endfunction()

# The definitions are those of torch.utils.cpp_extension.
function(_torchwheel_use_rocm target standard)
  target_include_directories(${target} INTERFACE "${CMAKE_HIP_COMPILER_ROCM_ROOT}/include")
  target_link_libraries(${target} INTERFACE "${_torchwheel_root}/lib/libtorch_hip.so")
  target_compile_features(${target} INTERFACE hip_std_${standard})
  target_compile_definitions(${target} INTERFACE __HIP_PLATFORM_AMD__=1 USE_ROCM=1 HIPBLAS_V2)
  if(NOT TORCHWHEEL_STABLE_ABI)
    target_link_libraries(${target} INTERFACE "${_torchwheel_root}/lib/libc10_hip.so")
    set(flags -D__HIP_NO_HALF_OPERATORS__=1 -D__HIP_NO_HALF_CONVERSIONS__=1)
    target_compile_options(${target} INTERFACE "$<$<COMPILE_LANGUAGE:HIP>:${flags}>")
  endif()
endfunction()

# Kernels are compiled for the devices of TORCH_XPU_ARCH_LIST, and to SPIR-V for all others.
function(_torchwheel_use_xpu target)
  target_link_libraries(${target} INTERFACE "${_torchwheel_root}/lib/libtorch_xpu.so")
  target_compile_definitions(${target} INTERFACE USE_XPU)
  if(NOT TORCHWHEEL_STABLE_ABI)
    target_link_libraries(${target} INTERFACE "${_torchwheel_root}/lib/libc10_xpu.so")
  endif()
  set(flags -fsycl)
  if(NOT "$ENV{TORCH_XPU_ARCH_LIST}" STREQUAL "")
    list(APPEND flags -fsycl-targets=spir64_gen,spir64)
    target_link_options(${target} INTERFACE
      "SHELL:-Xsycl-target-backend=spir64_gen \"-device $ENV{TORCH_XPU_ARCH_LIST}\"")
  endif()
  target_compile_options(${target} INTERFACE "$<$<COMPILE_LANGUAGE:CXX>:${flags}>")
  target_link_options(${target} INTERFACE ${flags})
endfunction()

function(_torchwheel_use_stable_abi target)
  string(REGEX MATCH "^([0-9]+)\\.([0-9]+)" _ "${TORCHWHEEL_STABLE_ABI}")
  math(EXPR floor "(${CMAKE_MATCH_1} << 56) | (${CMAKE_MATCH_2} << 48)" OUTPUT_FORMAT HEXADECIMAL)
  target_compile_definitions(${target} INTERFACE TORCH_TARGET_VERSION=${floor})
  if(TORCHWHEEL_CUDA)
    target_compile_definitions(${target} INTERFACE USE_CUDA)
  endif()
endfunction()

function(_torchwheel_use_classic_abi target)
  set(root "${_torchwheel_root}")
  target_include_directories(${target} INTERFACE "${root}/include/torch/csrc/api/include")
  target_link_libraries(${target} INTERFACE "${root}/lib/libc10.so")

  # Some builds of torch 2.6 have the std::string of before C++11.
  file(READ "${root}/share/cmake/Torch/TorchConfig.cmake" config)
  if(config MATCHES "_GLIBCXX_USE_CXX11_ABI=[01]")
    target_compile_definitions(${target} INTERFACE "${CMAKE_MATCH_0}")
  endif()

  # at::parallel_for is inline, and runs on one thread unless its caller is built with OpenMP.
  # Icpx would call a runtime of its own.
  if(NOT TORCHWHEEL_XPU)
    target_compile_options(${target} INTERFACE "$<$<COMPILE_LANGUAGE:CXX>:-fopenmp>")
  endif()
  # Link the runtime that torch ships, so that the process has one pool of threads.
  file(GLOB openmp "${root}/lib/libgomp*.so*" "${root}/../torch.libs/libgomp*.so*")
  if(NOT openmp)
    set(openmp gomp)
  endif()
  target_link_libraries(${target} INTERFACE ${openmp})

  if(TORCHWHEEL_CUDA)
    target_link_libraries(${target} INTERFACE "${root}/lib/libc10_cuda.so")
    # ATen's headers include those of cuBLAS and its kin, which pip installs beside torch.
    file(GLOB library_headers "${root}/../nvidia/*/include")
    target_include_directories(${target} INTERFACE ${library_headers})
    # As torch.utils.cpp_extension does: CUDA's conversions are ambiguous beside c10::Half's.
    set(flags --expt-relaxed-constexpr -D__CUDA_NO_HALF_OPERATORS__ -D__CUDA_NO_HALF2_OPERATORS__
      -D__CUDA_NO_HALF_CONVERSIONS__ -D__CUDA_NO_BFLOAT16_CONVERSIONS__)
    target_compile_options(${target} INTERFACE "$<$<COMPILE_LANGUAGE:CUDA>:${flags}>")
  endif()
endfunction()

function(_torchwheel_import_torch target)
  add_library(${target} INTERFACE IMPORTED GLOBAL)
  target_include_directories(${target} INTERFACE "${_torchwheel_root}/include")
  target_link_libraries(${target} INTERFACE "${_torchwheel_root}/lib/libtorch_cpu.so")
  set(standard 17)
  if(_torchwheel_version VERSION_GREATER_EQUAL 2.13)
    set(standard 20)
  endif()
  target_compile_features(${target} INTERFACE cxx_std_${standard})

  if(TORCHWHEEL_CUDA)
    target_include_directories(${target} INTERFACE ${CMAKE_CUDA_TOOLKIT_INCLUDE_DIRECTORIES})
    target_link_libraries(${target} INTERFACE "${_torchwheel_root}/lib/libtorch_cuda.so")
    target_compile_features(${target} INTERFACE cuda_std_${standard})
  elseif(TORCHWHEEL_ROCM)
    _torchwheel_use_rocm(${target} ${standard})
  elseif(TORCHWHEEL_XPU)
    _torchwheel_use_xpu(${target})
  endif()
  if(TORCHWHEEL_STABLE_ABI)
    _torchwheel_use_stable_abi(${target})
  else()
    _torchwheel_use_classic_abi(${target})
  endif()
endfunction()

function(_torchwheel_add_python_module name)
  if(SKBUILD_SABI_VERSION)
    find_package(Python 3 REQUIRED COMPONENTS Interpreter Development.SABIModule)
    Python_add_library(${name} MODULE WITH_SOABI USE_SABI ${SKBUILD_SABI_VERSION} ${ARGN})
  else()
    find_package(Python 3 REQUIRED COMPONENTS Interpreter Development.Module)
    Python_add_library(${name} MODULE WITH_SOABI ${ARGN})
    target_link_libraries(${name} PRIVATE "${_torchwheel_root}/lib/libtorch_python.so")
  endif()
  target_compile_definitions(${name} PRIVATE TORCH_EXTENSION_NAME=${name})
endfunction()

# Builds <name>.so for torch.ops.load_library, or with PYTHON a module to import, and installs it.
function(torchwheel_add_library name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "PYTHON" "DESTINATION" "SOURCES")
  if(DEFINED arg_UNPARSED_ARGUMENTS OR NOT DEFINED arg_DESTINATION OR NOT DEFINED arg_SOURCES)
    message(FATAL_ERROR
      "Usage: torchwheel_add_library(<name> [PYTHON] DESTINATION <folder> SOURCES <file>...)")
  endif()
  set(kernels ${arg_SOURCES})
  list(FILTER kernels INCLUDE REGEX "\\.sycl$")  # torch's name for them, which CMake does not know
  if(kernels)
    set_source_files_properties(${kernels} PROPERTIES LANGUAGE CXX)
  endif()
  if(arg_PYTHON)
    _torchwheel_add_python_module(${name} ${arg_SOURCES})
  else()
    add_library(${name} MODULE ${arg_SOURCES})
  endif()
  target_link_libraries(${name} PRIVATE TorchWheel::torch)
  # Need only the libraries that are used. Keep a static CUDA runtime's symbols private, or calls
  # to it could land in the copy that torch has loaded.
  target_link_options(${name} PRIVATE "LINKER:--as-needed,--exclude-libs,ALL")
  set_target_properties(${name} PROPERTIES
    PREFIX ""
    CXX_VISIBILITY_PRESET hidden
    CUDA_VISIBILITY_PRESET hidden
    HIP_VISIBILITY_PRESET hidden
    VISIBILITY_INLINES_HIDDEN ON
    CXX_SCAN_FOR_MODULES OFF
    # `import torch` has loaded its libraries by the time that this one needs them.
    BUILD_WITH_INSTALL_RPATH ON
    INSTALL_RPATH_USE_LINK_PATH OFF
  )
  install(TARGETS ${name} LIBRARY DESTINATION "${arg_DESTINATION}")
endfunction()

set(_torchwheel_switch "")  # the one that the tool's target asks for
if("$ENV{TORCHWHEEL_TARGET}" MATCHES "^cu")
  set(_torchwheel_switch TORCHWHEEL_CUDA)
elseif("$ENV{TORCHWHEEL_TARGET}" MATCHES "^(rocm|xpu)")
  string(TOUPPER "TORCHWHEEL_${CMAKE_MATCH_1}" _torchwheel_switch)
endif()
foreach(_torchwheel_each IN ITEMS TORCHWHEEL_CUDA TORCHWHEEL_ROCM TORCHWHEEL_XPU)
  if(NOT DEFINED ${_torchwheel_each})
    set(${_torchwheel_each} OFF)
    if("${_torchwheel_each}" STREQUAL "${_torchwheel_switch}")
      set(${_torchwheel_each} ON)
    endif()
  endif()
endforeach()
if(NOT DEFINED TORCHWHEEL_STABLE_ABI)
  set(TORCHWHEEL_STABLE_ABI "$ENV{TORCHWHEEL_STABLE_ABI}")
endif()

find_package(Python 3 REQUIRED COMPONENTS Interpreter)
_torchwheel_find_torch()
_torchwheel_check()

if(TORCHWHEEL_CUDA)
  _torchwheel_read_archs()
  if(NOT CMAKE_CUDA_COMPILER AND NOT DEFINED ENV{CUDACXX} AND DEFINED ENV{CUDA_HOME})
    set(CMAKE_CUDA_COMPILER "$ENV{CUDA_HOME}/bin/nvcc")
  endif()
  enable_language(CUDA)
  if(NOT CMAKE_CUDA_COMPILER_VERSION MATCHES "^${_torchwheel_cuda}\\.")
    message(FATAL_ERROR "torch is built with CUDA ${_torchwheel_cuda}, but ${CMAKE_CUDA_COMPILER} "
      "is ${CMAKE_CUDA_COMPILER_VERSION}. Point CUDA_HOME at a CUDA ${_torchwheel_cuda} toolkit.")
  endif()
elseif(TORCHWHEEL_ROCM)
  _torchwheel_read_gfx_archs()
  enable_language(HIP)
endif()

_torchwheel_import_torch(TorchWheel::torch)
