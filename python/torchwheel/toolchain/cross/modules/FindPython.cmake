# When it crosses, CMake does not ask the interpreter for Python_SOABI, headers or NumPy. This one
# runs, and is the wheel's own, so the real module is told that the build is native.
set(_torchwheel_crossing ${CMAKE_CROSSCOMPILING})
set(CMAKE_CROSSCOMPILING FALSE)
include("${CMAKE_ROOT}/Modules/Find${CMAKE_FIND_PACKAGE_NAME}.cmake")
set(CMAKE_CROSSCOMPILING ${_torchwheel_crossing})
