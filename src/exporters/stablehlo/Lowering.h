#pragma once

#include "core/builder/Builder.h"
#include "core/ir/Call.h"
#include "exporters/stablehlo/TensorCode.h"
#include "exporters/whole/Forms.h"

namespace tenon::stablehlo {

/// Writes the body of one core function, which has been through `prepare`, in StableHLO.
///
/// A core value is kept as a `View`. So a chain of transposes, broadcasts and changes of unit axes
/// costs at most one of each, and the transposes between two convolutions cancel.
class Lowering {
public:
  /// Fills `entry`, whose arguments are the function's, up to its `func.return`.
  Lowering(mlir::func::FuncOp function, mlir::Block &entry, Types &types, bool usesDynamicOps);
  void run();

private:
  // Lowering.cpp
  void enter();
  void assertShapes(Value test, const Message &otherwise);
  /// What the block yields, as tensors of `results`.
  Values lowerBlock(mlir::Block &block, mlir::TypeRange results);
  void lowerOp(mlir::Operation *op);
  void lowerConstant(Value constant);
  void lower(FromDimsOp op);
  void lower(IfOp op);
  void lower(WhileOp op);
  void lower(KeptOp op);

  void define(Value core, View view);
  void define(Value core, Value tensor) { define(core, {tensor, firstAxes(shapeOf(core).size())}); }
  /// Also gives the symbols among `cores` the sizes of the axes that they stand on.
  void defineAll(ValueRange cores, ValueRange tensors);
  View viewOf(Value core) const { return values.at(core).view; }
  Value whole(Value core);
  /// `core` with just `axes`, in that order. It repeats along the others.
  Value along(Value core, ArrayRef<int64_t> axes);
  Value identity(Function reduction, DType dtype);

  // Views.cpp
  /// `input` as `result`, whose axis for each of its own is in `axes`.
  void defineAs(Value result, const View &input, ArrayRef<int64_t> axes);
  void lower(ReshapeOp op);
  void lower(BroadcastOp op);
  void lower(SliceOp op);
  void lower(ConcatOp op);

  // Pointwise.cpp
  void lower(MapOp op);
  Value reinterpret(MapOp op, Value operand);
  void lower(ReduceOp op);

  // Indexing.cpp
  void lower(GatherOp op);
  void lower(ArgsortOp op);
  Value write(const BlockWrite &write);
  Value write(const RowWrite &write);

  // Contractions.cpp
  /// The operands of the product `op`, as bytes if both were converted from those.
  std::pair<Value, Value> factorsOf(mlir::Operation *op);
  SmallVector<mlir::NamedAttribute> precisionOf(mlir::Operation *op);
  void lower(MatmulOp op);
  void lower(ConvolutionOp op);
  void lower(GenerateOp op);
  /// The result, of `shape`, of an op that slides `windows` over `input`. `slide` makes that op,
  /// from its operand, the low and high padding of each spatial axis, and its result's shape.
  Value slideOver(Value input, ArrayRef<Dim> from, const Windows &windows, ArrayRef<Dim> shape,
                  Value scalar, bool takesPadding,
                  function_ref<Value(Value, ArrayRef<int64_t>, ArrayRef<Dim>)> slide);

  struct Lowered {
    View view;
    /// Where the value is defined.
    mlir::Block *block = nullptr;
    /// Null until it is needed.
    Value whole;
  };

  mlir::func::FuncOp function;
  Types &types;
  bool usesDynamicOps;
  Builder builder;
  const Facts &facts;
  Code code;
  DimValues dims;
  TensorCode tensors;
  DenseMap<Value, Lowered> values;
  DenseMap<std::pair<int64_t, Type>, Value> weights;
};

} // namespace tenon::stablehlo
