#pragma once

#include "core/ir/Ops.h"

namespace tenon::exporters {

/// Whether no symbol of `dim` is defined in the regions of `op`.
inline bool isDefinedOutside(Dim dim, mlir::Operation *op) {
  auto defines = [&](mlir::ValueRange values) {
    return llvm::any_of(symbolsIn(values), [&](Dim symbol) { return dim.mentions(symbol); });
  };
  auto visit = [&](mlir::Block *block) {
    bool isHere =
        defines(block->getArguments()) ||
        llvm::any_of(*block, [&](mlir::Operation &inner) { return defines(inner.getResults()); });
    return isHere ? mlir::WalkResult::interrupt() : mlir::WalkResult::advance();
  };
  return !op->walk(visit).wasInterrupted();
}

} // namespace tenon::exporters
