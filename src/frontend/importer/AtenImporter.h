#pragma once

#include "frontend/Import.h"
#include "frontend/aten/Value.h"
#include "support/Reporter.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "llvm/ADT/MapVector.h"

namespace tenon {

/// Whether `function` has more in it than ONNX nodes on tensors.
bool isAtenFunction(mlir::func::FuncOp function);
/// Null if there is none.
mlir::func::FuncOp calleeOf(mlir::func::CallOp call);
/// Visits each op of `function`, of the functions that it calls and of the slots' initializer.
void walkReachable(mlir::func::FuncOp function, function_ref<void(mlir::Operation *)> visit);
/// Whether it is a constant, a terminator or the like, and so no work of the model's.
bool isAtenScaffolding(mlir::Operation *op);
/// Whether an op that is no ONNX node can be imported.
bool isSupportedInAten(mlir::Operation *op);

/// Runs a function's ops in order, on values that stand for tensors of the current builder.
class AtenImporter {
public:
  AtenImporter(const Source &source, mlir::func::FuncOp function, const ImportOptions &options,
               Reporter &reporter, Inferences *inferences);

  /// Gives the global slots their first values.
  void initializeSlots();
  aten::Values importFunction(ArrayRef<aten::Value> arguments);

  llvm::MapVector<StringRef, aten::Value> slots;

private:
  using Handler = aten::Values (AtenImporter::*)(mlir::Operation *, aten::Values &operands);
  static Handler handlerOf(mlir::Operation *op);
  friend bool isSupportedInAten(mlir::Operation *op);

  // AtenImporter.cpp
  aten::Values importBlock(mlir::Block &block, ArrayRef<aten::Value> arguments);
  void importOp(mlir::Operation *op);
  aten::Values lookUp(mlir::ValueRange sources) const;
  void define(mlir::Value name, const aten::Value &value);
  void define(mlir::Operation *op, aten::Values results, int64_t start);
  void compareWithDeclaration(mlir::Operation *op, mlir::Type type, const aten::Alias &inferred);
  aten::Values evaluate(mlir::Operation *op, aten::Values &operands);
  aten::Values applyRule(mlir::Operation *op, aten::Values &operands);

  // AtenStructure.cpp: the ops that have attributes or regions.
  aten::Values importConstant(mlir::Operation *op, aten::Values &operands);
  aten::Values importIf(mlir::Operation *op, aten::Values &operands);
  aten::Values importLoop(mlir::Operation *op, aten::Values &operands);
  aten::Values importCalculation(mlir::Operation *op, aten::Values &operands);
  aten::Values importCall(mlir::Operation *op, aten::Values &operands);
  aten::Values importOnnxNode(mlir::Operation *op, aten::Values &operands);
  aten::Values importAssertion(mlir::Operation *op, aten::Values &operands);
  aten::Values getSlot(mlir::Operation *op, aten::Values &operands);
  aten::Values setSlot(mlir::Operation *op, aten::Values &operands);
  aten::Values importRegion(mlir::Operation *op, unsigned region, ArrayRef<aten::Value> arguments);

  // AtenKeeping.cpp
  aten::Values importKept(mlir::Operation *op, aten::Values &operands);
  /// Builds the op again, on the `operands` of the function that defines it.
  aten::Values defineKept(mlir::Operation *op, aten::Values &operands);

  // AtenSymbols.cpp
  /// The dims that a `bind_symbolic_shape` gives `tensor`, as far as they are known.
  SmallVector<std::optional<Dim>> boundShapeOf(mlir::Value tensor) const;
  void bindShape(mlir::Operation *op);
  void requireInputShapes();

  const Source &source;
  mlir::func::FuncOp function;
  bool hasParameters;
  Reporter &reporter;
  Inferences *inferences;
  DenseMap<mlir::Value, aten::Value> values;
  SmallVector<mlir::Operation *> callers;
  int64_t opCount = 0;
  int64_t steps = 0;
  bool hasContradiction = false;
  std::optional<aten::Memory> memory;
};

} // namespace tenon
