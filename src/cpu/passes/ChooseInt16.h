#pragma once

#include "support/LLVM.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"

namespace tenon::cpu {

/// Whether the glob `pattern` matches a part of the name of a node that became a `tn.dot`.
bool namesProduct(mlir::func::FuncOp function, StringRef pattern);

} // namespace tenon::cpu
