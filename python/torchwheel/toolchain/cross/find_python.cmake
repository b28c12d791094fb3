# When it crosses, FindPython does not ask the interpreter for Python_SOABI, headers or NumPy, and
# may take this machine's. This one runs, and is the wheel's own, so it is told that the build is
# native. A module of ours in CMAKE_MODULE_PATH would be lost to projects that set that variable.
macro(_torchwheel_find_python method name)
  if("${name}" MATCHES "^Python3?$")
    set(CMAKE_CROSSCOMPILING FALSE)
    find_package(${name} ${ARGN} BYPASS_PROVIDER)
    set(CMAKE_CROSSCOMPILING TRUE)
  endif()
endmacro()

cmake_language(SET_DEPENDENCY_PROVIDER _torchwheel_find_python SUPPORTED_METHODS FIND_PACKAGE)
