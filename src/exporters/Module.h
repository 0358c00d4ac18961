/// The module around an exported function: its signature, its state, and the last touches.

#pragma once

#include "exporters/Options.h"
#include "exporters/Types.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/IR/BuiltinOps.h"

namespace tenon::exporters {

/// What an export writes in its own dialect. Each gets the empty block of a function.
struct Writers {
  /// Computes what the core function does, up to the `func.return`.
  function_ref<void(mlir::Block &entry)> body;
  /// Returns the `arrays`, which are demoted, under the function's result types. The resource of a
  /// large one has its entry of `names`.
  function_ref<void(mlir::Block &entry, ArrayRef<Array> arrays, ArrayRef<std::string> names)>
      constants;
  /// May change the exported function, once its dead ops are gone.
  function_ref<void(mlir::Block &entry)> polish = nullptr;
};

inline std::string initialStateOf(const std::string &function) {
  return function + "_initial_state";
}

/// A verified module with the function `core`, and one for its initial state if it has any.
mlir::OwningOpRef<mlir::ModuleOp> exportModule(mlir::func::FuncOp core,
                                               const ExportOptions &options, Types &types,
                                               const Writers &writers);

} // namespace tenon::exporters
