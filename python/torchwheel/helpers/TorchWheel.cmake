# Builds PyTorch extensions on Linux, with no GPU and without importing torch. It works with or
# without the torchwheel tool. Include it once, in the top CMakeLists.txt, after project().
#
#   TORCHWHEEL_CUDA         whether to build for CUDA; by default, what the tool's target says
#   TORCHWHEEL_STABLE_ABI   the oldest torch to run on, such as 2.10; unset for the classic ABI
#   TorchWheel::torch       torch's headers, libraries and flags, for any target
#   torchwheel_add_library(<name> [PYTHON] DESTINATION <package folder> SOURCES <file>...)
#
# Set the two variables before the include. Names that begin with an underscore are private.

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
  if(text MATCHES "\ncuda[^=\n]*= *['\"]([0-9]+)\\.([0-9]+)")
    set(_torchwheel_variant "cu${CMAKE_MATCH_1}${CMAKE_MATCH_2}" PARENT_SCOPE)
    set(_torchwheel_cuda "${CMAKE_MATCH_1}" PARENT_SCOPE)
  else()
    set(_torchwheel_variant "cpu" PARENT_SCOPE)
    set(_torchwheel_cuda "" PARENT_SCOPE)
  endif()
endfunction()

# Stops if the torch that was found, the project's variables and the tool's disagree.
function(_torchwheel_check)
  set(found "torch ${_torchwheel_version} (${_torchwheel_variant}) in ${_torchwheel_root}")
  set(target "$ENV{TORCHWHEEL_TARGET}")
  set(release "$ENV{TORCHWHEEL_TORCH_VERSION}")
  set(floor "$ENV{TORCHWHEEL_STABLE_ABI}")
  if(release AND NOT release VERSION_EQUAL _torchwheel_version)
    message(FATAL_ERROR "This build is for torch ${release}, but found ${found}.")
  elseif(target AND NOT target STREQUAL _torchwheel_variant)
    message(FATAL_ERROR "This build is for the ${target} target, but found ${found}.")
  elseif(TORCHWHEEL_CUDA AND NOT _torchwheel_cuda)
    message(FATAL_ERROR "TORCHWHEEL_CUDA is on, which needs a CUDA torch, but found ${found}.")
  elseif(target MATCHES "^cu" AND NOT TORCHWHEEL_CUDA)
    message(FATAL_ERROR "This build is for the ${target} target, but TORCHWHEEL_CUDA is off.")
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
  target_compile_options(${target} INTERFACE "$<$<COMPILE_LANGUAGE:CXX>:-fopenmp>")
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
    VISIBILITY_INLINES_HIDDEN ON
    CXX_SCAN_FOR_MODULES OFF
    # `import torch` has loaded its libraries by the time that this one needs them.
    BUILD_WITH_INSTALL_RPATH ON
    INSTALL_RPATH_USE_LINK_PATH OFF
  )
  install(TARGETS ${name} LIBRARY DESTINATION "${arg_DESTINATION}")
endfunction()

if(NOT DEFINED TORCHWHEEL_CUDA)
  set(TORCHWHEEL_CUDA OFF)
  if("$ENV{TORCHWHEEL_TARGET}" MATCHES "^cu")
    set(TORCHWHEEL_CUDA ON)
  endif()
endif()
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
endif()

_torchwheel_import_torch(TorchWheel::torch)
