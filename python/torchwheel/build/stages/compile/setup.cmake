# Read at the project's first project() call, so that `include(TorchWheel)` needs no copy of it.
list(APPEND CMAKE_MODULE_PATH "${CMAKE_CURRENT_LIST_DIR}/../../../helpers")
