#pragma once

#include "support/LLVM.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"

namespace tenon {

/// Gives the tests of `tenon verify` and `tenon reduce` a faulty compiler. If `TENON_TEST_FAULT`
/// is `KIND:PASS:NODE`, then `pass` goes wrong at a node whose description contains NODE:
///
/// - `wrong` scales the node's result by 1.05, and `hidden` does so unless that is an output.
/// - `throw`, `crash` and `hang` stop the compiler.
void plantFault(mlir::func::FuncOp function, StringRef pass);

} // namespace tenon
