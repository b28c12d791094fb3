// How a failed check reaches the user.
#pragma once

#include <sstream>
#include <stdexcept>

namespace kernels {

template <typename... Parts>
[[noreturn, gnu::cold, gnu::noinline]] void fail(const Parts&... parts) {
  std::ostringstream message;
  (message << ... << parts);
  throw std::runtime_error(message.str());
}

// Raises RuntimeError in Python, with the parts as its message. Unlike STD_TORCH_CHECK, it does
// not put a path of the build machine in front of what the user needs to read.
template <typename... Parts>
void require(bool condition, const Parts&... parts) {
  if (!condition) fail(parts...);
}

}  // namespace kernels
