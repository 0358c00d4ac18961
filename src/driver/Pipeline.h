#pragma once

#include "driver/Options.h"
#include "driver/Passes.h"
#include "support/Reporter.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/IR/BuiltinOps.h"

namespace tenon {

/// Null in the compiler that is installed. The tests build another, in which it plants faults.
inline void (*beforePass)(mlir::func::FuncOp function, StringRef pass) = nullptr;

struct EntryModel {
  std::string path;
  CompileOptions options;
};

/// Compiles `models` into one artifact, each as an entry point. What concerns all of them, such as
/// the target and the carried state, is taken from the first. An `outputPath` of `-` is the
/// standard output.
void compileEntries(ArrayRef<EntryModel> models, StringRef outputPath, Reporter &reporter);

/// Compiles a module that holds one core function, and changes it on the way.
void compileCore(mlir::ModuleOp module, const CompileOptions &options, StringRef outputPath,
                 Reporter &reporter);

} // namespace tenon
