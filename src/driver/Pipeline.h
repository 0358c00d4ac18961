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
  /// Of an optimisation: what runs in its place when it is disabled.
  void (*runDisabled)(mlir::func::FuncOp) = nullptr;
};

/// Every pass, in order.
ArrayRef<Pass> allPasses();

/// Null in the compiler that is installed. The tests build another, in which it plants faults.
inline void (*beforePass)(mlir::func::FuncOp function, StringRef pass) = nullptr;

/// What can be disabled, in order. A model means the same without any of them.
std::vector<StringRef> allOptimizations();

/// Compiles the model at `path`. An `outputPath` of `-` is the standard output.
void compileModel(StringRef path, const CompileOptions &options, StringRef outputPath,
                  Reporter &reporter);

struct EntryModel {
  std::string path;
  CompileOptions options;
};

/// Compiles `models` into one artifact, each as an entry point. What concerns all of them, such as
/// the target and the carried state, is taken from the first.
void compileEntries(ArrayRef<EntryModel> models, StringRef outputPath, Reporter &reporter);

/// Compiles a module that holds one core function, and changes it on the way.
void compileCore(mlir::ModuleOp module, const CompileOptions &options, StringRef outputPath,
                 Reporter &reporter);

} // namespace tenon
