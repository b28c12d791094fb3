// A tensor argument, and how the kernels get to see it.
#pragma once

#include <torch/csrc/stable/tensor.h>

#include <algorithm>
#include <optional>
#include <vector>

#include "backend.h"
#include "layout.h"
#include "require.h"

namespace kernels {

using torch::headeronly::ScalarType;
using torch::stable::Tensor;

enum class Access { kRead, kWrite };

// Every question to a stable Tensor is a call into libtorch, so each is asked once.
struct Operand : Layout {
  Operand(const char* name, const Tensor& tensor, Access access = Access::kRead)
      : Layout{static_cast<char*>(access == Access::kWrite
                                      ? tensor.mutable_data_ptr()
                                      : const_cast<void*>(tensor.const_data_ptr())),
               static_cast<int64_t>(tensor.element_size()), tensor.dim(), tensor.sizes().data(),
               tensor.strides().data()},
        name(name),
        tensor(tensor),
        access(access),
        type(tensor.scalar_type()),
        device(tensor.get_device_index()) {}

  int64_t width() const { return sizes[dim - 1]; }
  std::vector<int64_t> shape() const { return {sizes, sizes + dim}; }

  const char* name;
  Tensor tensor;
  Access access;
  ScalarType type;
  int32_t device;  // the index; -1 on the CPU
};

// A contiguous tensor with the dtype and device of `like`. The shim is used directly since
// torch::stable::new_empty goes through the dispatcher, which costs more than a row's arithmetic.
inline Operand allocate(const Operand& like, const std::vector<int64_t>& shape) {
  std::vector<int64_t> strides(shape.size(), 1);
  for (size_t d = shape.size(); d > 1; --d) {
    strides[d - 2] = strides[d - 1] * std::max<int64_t>(shape[d - 1], 1);
  }
  int32_t dtype = 0;
  int32_t device_type = 0;
  AtenTensorHandle handle = nullptr;
  TORCH_ERROR_CODE_CHECK(aoti_torch_get_dtype(like.tensor.get(), &dtype));
  TORCH_ERROR_CODE_CHECK(aoti_torch_get_device_type(like.tensor.get(), &device_type));
  const auto status =
      aoti_torch_empty_strided(static_cast<int64_t>(shape.size()), shape.data(), strides.data(),
                               dtype, device_type, like.device, &handle);
  require(status == TORCH_SUCCESS, "torchwheel_kernels: out of memory for a tensor like ",
          like.name);
  return Operand(like.name, Tensor(handle), Access::kWrite);
}

// An operand as [outer, middle, inner] with a dense inner part, where dimensions [0, middle) are
// merged into the first, [middle, inner) into the second and the rest into the third. Strides that
// do not allow this are rare, and are served by a contiguous copy rather than by slower kernels.
class Staged {
 public:
  Staged(const Operand& operand, int64_t middle, int64_t inner)
      : operand_(operand), middle_(middle), inner_(inner) {
    const bool is_dense = merged_stride(operand, inner, operand.dim) == 1;
    if (is_empty(operand) || (is_dense && outer_stride() && middle_stride())) return;
    copy_ = allocate(operand, operand.shape());
    copy(*copy_, operand);
  }

  // Rows along the last dimension.
  explicit Staged(const Operand& operand) : Staged(operand, operand.dim - 1, operand.dim - 1) {}

  void* data() const { return used().data; }

  // A lone row has no stride to speak of, and zero suits every test of alignment.
  Rows rows() const { return {data(), count(operand_, 0, middle_) > 1 ? *outer_stride() : 0}; }

  Heads heads(int64_t head_size) const {
    if (is_empty(operand_)) return {};
    return {data(), *outer_stride(), middle_ < inner_ ? *middle_stride() : head_size,
            count(operand_, middle_, operand_.dim) / head_size};
  }

  void write_back() const {
    if (copy_) copy(operand_, *copy_);
  }

 private:
  static void copy(const Operand& to, const Operand& from) {
    TORCH_ERROR_CODE_CHECK(aoti_torch_copy_(to.tensor.get(), from.tensor.get(), 0));
  }

  const Operand& used() const { return copy_ ? *copy_ : operand_; }
  std::optional<int64_t> outer_stride() const { return merged_stride(used(), 0, middle_); }
  std::optional<int64_t> middle_stride() const { return merged_stride(used(), middle_, inner_); }

  const Operand& operand_;
  int64_t middle_;
  int64_t inner_;
  std::optional<Operand> copy_;
};

}  // namespace kernels
