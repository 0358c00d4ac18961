#pragma once

#include "driver/Options.h"
#include "support/Reporter.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/IR/BuiltinOps.h"

namespace tenon {

struct Pass {
  llvm::StringLiteral name;
  void (*run)(mlir::func::FuncOp);
  /// The first product that has been through it.
  Product leadsTo;
};

/// Every pass, in order.
ArrayRef<Pass> allPasses();

/// Compiles the model at `path`. An `outputPath` of `-` is the standard output.
void compileModel(StringRef path, const CompileOptions &options, StringRef outputPath,
                  Reporter &reporter);

/// Compiles a module that holds one core function, and changes it on the way.
void compileCore(mlir::ModuleOp module, const CompileOptions &options, StringRef outputPath,
                 Reporter &reporter);

/// Throws an `InternalError` if `function` is not valid IR.
void verifyFunction(mlir::func::FuncOp function, StringRef after);

} // namespace tenon
