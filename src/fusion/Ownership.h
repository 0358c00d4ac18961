/// Which values share memory, once ops are kernels.
///
/// A kernel writes straight to where its result is returned, yielded or carried, and `tn.update`
/// always works in place. `insertCopies` makes that right.

#pragma once

#include "core/ir/Ops.h"

namespace tenon {

/// On the kernel just before a `tn.update` of a static cache. It lists where the runs of elements
/// that the update overwrites start, so that the runtime can save them. The runs are equally long.
inline constexpr llvm::StringLiteral overwrittenAttribute = "tn.overwritten";

/// Whether the result of `op` lies in the memory of its first operand.
inline bool sharesMemory(mlir::Operation *op) {
  auto kernel = dyn_cast_or_null<Kernel>(op);
  return kernel ? kernel.writesInPlace() : has<traits::Aliases>(op);
}

/// Whether `op` is a kernel that writes to new memory.
inline bool fillsMemory(mlir::Operation *op) {
  return isa_and_nonnull<Kernel>(op) && !sharesMemory(op);
}

/// The first value that the memory of `value` held.
inline mlir::Value storageOf(mlir::Value value) {
  while (sharesMemory(value.getDefiningOp()))
    value = value.getDefiningOp()->getOperand(0);
  return value;
}

} // namespace tenon
