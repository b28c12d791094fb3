// The schema of each operator. Its kernels register themselves, in a file for each device.
#include <torch/csrc/stable/library.h>

STABLE_TORCH_LIBRARY(my_ops, m) {
  // Mark an argument that a kernel writes to as `Tensor(a!) out`, or torch.compile goes wrong.
  m.def("swiglu(Tensor gate, Tensor up) -> Tensor");
}
