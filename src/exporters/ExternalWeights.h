/// Weights that lie in a file beside the module, which refers to them as IREE's parameters.

#pragma once

#include "support/Array.h"
#include "support/OutputFile.h"
#include "support/Reporter.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/IR/BuiltinOps.h"
#include "llvm/ADT/StringSet.h"

namespace tenon::exporters {

/// While a dialect's exporter runs, the parameters are further arguments of the function. So no
/// exporter knows of them, and none can derive anything from their values.
class ExternalWeights {
public:
  /// Makes the parameters of `core` its last arguments.
  ExternalWeights(mlir::func::FuncOp core, Reporter &reporter);

  /// In the export of `core`, loads globals in place of those arguments and of large constants.
  void loadIn(mlir::ModuleOp exported);

  void write(OutputFile &file) const;

private:
  struct Parameter {
    std::string name;
    Array array;
  };

  void loadArguments(mlir::func::FuncOp function);
  void loadInitialState(mlir::func::FuncOp function);
  void loadLargeConstants();
  /// Adds `parameter` to the file and the module, unless they have it, and loads it.
  mlir::Value load(mlir::OpBuilder &builder, const Parameter &parameter, mlir::Type type);

  Reporter &reporter;
  std::vector<Parameter> arguments;
  /// One for each state tensor. Its name is empty unless its first value is a parameter.
  std::vector<Parameter> states;

  mlir::ModuleOp module;
  mlir::Operation *firstFunction = nullptr;
  std::vector<std::pair<std::string, Array>> stored;
  llvm::StringSet<> names, symbols;
  DenseMap<std::pair<const char *, mlir::Type>, mlir::FlatSymbolRefAttr> globals;
};

} // namespace tenon::exporters
