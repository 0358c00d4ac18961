#pragma once

#include "core/ir/Ops.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "llvm/ADT/MapVector.h"

namespace tenon {

/// Carried state as one entry point has it. Either end may be missing.
struct Passage {
  mlir::func::FuncOp function;
  mlir::BlockArgument argument;
  std::optional<unsigned> result;

  mlir::Value next() const;
  mlir::Value either() const { return argument ? mlir::Value(argument) : next(); }

  /// The values that hold the argument's elements on their way to the result, each after those that
  /// it is made of. They come from views, concatenations, updates and branches.
  SmallVector<mlir::OpResult> route() const;

  /// A cache grows, as in self-attention, or is only multiplied, as in cross-attention.
  bool isCache() const;
  /// Whether the last axis has this length all the way, and each run along it stays together.
  bool keepsLastAxis(Dim length) const;
};

/// By the state's name.
llvm::MapVector<StringRef, SmallVector<Passage, 1>>
passagesOf(ArrayRef<mlir::func::FuncOp> entries);

} // namespace tenon
