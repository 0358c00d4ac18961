/// The scalar bodies that `lowerToWholeTensors` leaves. Each stands for one op on whole tensors.

#pragma once

#include "exporters/patterns/Pools.h"

#include <variant>

namespace tenon::exporters {

Pooling poolOf(GenerateOp op, const Facts &facts);

/// `target` with `block`, which has its rank, at `starts`.
struct BlockWrite {
  mlir::Value target;
  Dims starts;
  mlir::Value block;
};

/// The matrix `target`, after each row of `updates` has gone to its entry of `rows`.
struct RowWrite {
  mlir::Value target;
  mlir::Value rows;
  mlir::Value updates;
  /// Add, mul, min or max. Without one, the last write to a row stays.
  std::optional<Function> combine;
  /// Whether no row is written twice.
  bool isUnique;
};

std::variant<BlockWrite, RowWrite> writeOf(UpdateOp op);

// These build the `tn.update`.
Tensor build(const BlockWrite &write);
Tensor build(const RowWrite &write);

} // namespace tenon::exporters
