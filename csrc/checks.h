// The argument checks, the same for every device. Each names the op and the argument at fault.
#pragma once

#include <algorithm>
#include <initializer_list>
#include <ostream>

#include "operand.h"
#include "require.h"

namespace kernels {

struct ShapeOf {
  const Operand& operand;
};

inline std::ostream& operator<<(std::ostream& out, ShapeOf shape) {
  out << '[';
  for (int64_t d = 0; d < shape.operand.dim; ++d) out << (d ? ", " : "") << shape.operand.sizes[d];
  return out << ']';
}

struct DeviceOf {
  const Operand& operand;
};

inline std::ostream& operator<<(std::ostream& out, DeviceOf device) {
  return device.operand.device < 0 ? out << "cpu" : out << "cuda:" << device.operand.device;
}

inline DType check_float(const char* op, const Operand& t) {
  if (t.type == ScalarType::Float) return DType::kFloat32;
  if (t.type == ScalarType::Half) return DType::kFloat16;
  require(t.type == ScalarType::BFloat16, op, ": ", t.name,
          " must be float32, float16 or bfloat16, not ", toString(t.type));
  return DType::kBFloat16;
}

inline void check_same_device(const char* op, const Operand& t, const Operand& first) {
  require(t.device == first.device, op, ": ", t.name, " is on ", DeviceOf{t}, " but ", first.name,
          " is on ", DeviceOf{first});
}

inline void check_alike(const char* op, const Operand& t, const Operand& first) {
  check_same_device(op, t, first);
  require(t.type == first.type, op, ": ", t.name, " has dtype ", toString(t.type), " but ",
          first.name, " has dtype ", toString(first.type));
}

// Threads would race on memory that is written through one index and used through another.
inline void check_no_overlap(const char* op, std::initializer_list<const Operand*> operands) {
  for (const Operand* written : operands) {
    if (written->access != Access::kWrite) continue;
    require(!may_overlap_itself(*written), op, ": ", written->name,
            " is written in place, but its elements may share memory; clone it first");
    for (const Operand* other : operands) {
      require(other == written || !may_overlap(*written, *other), op, ": ", written->name,
              " is written in place, but may share memory with ", other->name,
              "; clone one of them first");
    }
  }
}

inline DType check_rows(const char* op, const Operand& x) {
  require(x.dim > 0, op, ": x must have at least one dimension");
  return check_float(op, x);
}

inline DType check_rmsnorm(const char* op, const Operand& x, const Operand& weight, double eps) {
  const DType dtype = check_rows(op, x);
  check_alike(op, weight, x);
  require(weight.dim == 1 && weight.width() == x.width(), op, ": weight must have shape [",
          x.width(), "], the last dimension of x, not ", ShapeOf{weight});
  require(eps >= 0, op, ": eps must be zero or more, not ", eps);
  return dtype;
}

inline DType check_fused_add_rmsnorm(const Operand& x, const Operand& residual,
                                     const Operand& weight, double eps) {
  const char* op = "fused_add_rmsnorm";
  const DType dtype = check_rmsnorm(op, x, weight, eps);
  check_alike(op, residual, x);
  require(std::equal(x.sizes, x.sizes + x.dim, residual.sizes, residual.sizes + residual.dim), op,
          ": residual must have the shape of x, ", ShapeOf{x}, ", not ", ShapeOf{residual});
  check_no_overlap(op, {&x, &residual, &weight});
  return dtype;
}

inline DType check_silu_and_mul(const Operand& x) {
  const char* op = "silu_and_mul";
  const DType dtype = check_rows(op, x);
  require(x.width() % 2 == 0, op, ": the last dimension of x must be even, not ", x.width());
  return dtype;
}

inline void check_heads(const char* op, const Operand& t, const Operand& positions,
                        int64_t head_size) {
  const bool is_flat = t.dim == positions.dim + 1 && t.width() % head_size == 0;
  const bool is_split = t.dim == positions.dim + 2 && t.width() == head_size;
  require((is_flat || is_split) &&
              std::equal(positions.sizes, positions.sizes + positions.dim, t.sizes),
          op, ": ", t.name, " must have the shape of positions, ", ShapeOf{positions},
          ", followed by [heads * ", head_size, "] or [heads, ", head_size, "], not ", ShapeOf{t});
}

inline DType check_rotary_embedding(const Operand& positions, const Operand& query,
                                    const Operand& key, int64_t head_size, const Operand& cache) {
  const char* op = "rotary_embedding";
  const DType dtype = check_float(op, query);
  check_alike(op, key, query);
  check_alike(op, cache, query);
  check_same_device(op, positions, query);
  require(positions.type == ScalarType::Long, op, ": positions must be int64, not ",
          toString(positions.type));
  require(head_size > 0, op, ": head_size must be positive, not ", head_size);
  require(cache.dim == 2 && cache.width() % 2 == 0 && cache.width() <= head_size, op,
          ": cos_sin_cache must have shape [max_position, rotary_dim], with rotary_dim "
          "even and at most ",
          head_size, ", not ", ShapeOf{cache});
  check_heads(op, query, positions, head_size);
  check_heads(op, key, positions, head_size);
  check_no_overlap(op, {&query, &key, &positions, &cache});
  return dtype;
}

}  // namespace kernels
