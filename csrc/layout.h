// Questions about where a tensor's elements lie, answered from its sizes and strides.
#pragma once

#include <algorithm>
#include <cstdint>
#include <optional>

namespace kernels {

struct Layout {
  char* data;
  int64_t item_size;
  int64_t dim;
  const int64_t* sizes;
  const int64_t* strides;
};

// The number of indices in dimensions [begin, end).
inline int64_t count(const Layout& t, int64_t begin, int64_t end) {
  int64_t product = 1;
  for (int64_t d = begin; d < end; ++d) product *= t.sizes[d];
  return product;
}

inline bool is_empty(const Layout& t) { return count(t, 0, t.dim) == 0; }

// The one stride that walks dimensions [begin, end) in order, if there is one.
inline std::optional<int64_t> merged_stride(const Layout& t, int64_t begin, int64_t end) {
  int64_t stride = 1;
  int64_t merged = 1;
  for (int64_t d = end - 1; d >= begin; --d) {
    if (t.sizes[d] == 1) continue;
    if (merged == 1) stride = t.strides[d];
    if (t.strides[d] != stride * merged) return std::nullopt;
    merged *= t.sizes[d];
  }
  return stride;
}

// The bytes from the first element to the end of the last, moving along the chosen dimensions.
template <typename Chosen>
int64_t span(const Layout& t, Chosen chosen) {
  int64_t last = 0;
  for (int64_t d = 0; d < t.dim; ++d) {
    if (chosen(d)) last += (t.sizes[d] - 1) * t.strides[d];
  }
  return (last + 1) * t.item_size;
}

// False if each stride steps over all that the smaller ones reach, as after any slice or permute.
inline bool may_overlap_itself(const Layout& t) {
  if (is_empty(t)) return false;
  for (int64_t d = 0; d < t.dim; ++d) {
    const auto is_finer = [&](int64_t other) {
      return other != d && t.strides[other] <= t.strides[d];
    };
    if (t.sizes[d] > 1 && t.strides[d] * t.item_size < span(t, is_finer)) return true;
  }
  return false;
}

// Whether a and b keep to separate parts of every `period` bytes, as the query and the key do in
// each row of a fused projection. A step that is a multiple of the period changes nothing.
inline bool take_turns(const Layout& a, const Layout& b, int64_t period) {
  const auto span_in_period = [&](const Layout& t) {
    return span(t, [&](int64_t d) { return t.strides[d] * t.item_size % period != 0; });
  };
  const int64_t distance = reinterpret_cast<intptr_t>(b.data) - reinterpret_cast<intptr_t>(a.data);
  const int64_t b_begins = (distance % period + period) % period;
  return span_in_period(a) <= b_begins && b_begins + span_in_period(b) <= period;
}

// False only if a and b provably share no byte.
inline bool may_overlap(const Layout& a, const Layout& b) {
  if (is_empty(a) || is_empty(b)) return false;
  const auto begin = [](const Layout& t) { return reinterpret_cast<intptr_t>(t.data); };
  const auto end = [&](const Layout& t) {
    return begin(t) + span(t, [](int64_t) { return true; });
  };
  if (end(a) <= begin(b) || end(b) <= begin(a)) return false;

  const auto has_period = [&](const Layout& t) {
    return std::any_of(t.strides, t.strides + t.dim, [&](int64_t stride) {
      return stride > 0 && take_turns(a, b, stride * t.item_size);
    });
  };
  return !has_period(a) && !has_period(b);
}

}  // namespace kernels
