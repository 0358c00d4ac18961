#pragma once

#include "core/builder/Builder.h"
#include "core/ir/Call.h"
#include "exporters/linalg/Functions.h"
#include "exporters/linalg/TensorCode.h"
#include "exporters/patterns/Pools.h"
#include "exporters/patterns/Scatters.h"

namespace tenon::linalg {

/// Writes the body of one core function in upstream dialects.
///
/// A core value is kept as a `View`. So a transpose, a broadcast or a change of unit axes is only
/// an indexing map of the ops that read it, and becomes an op if one of them needs a whole tensor.
class Lowering {
public:
  /// Fills `entry`, whose arguments are the function's, up to its `func.return`.
  Lowering(mlir::func::FuncOp function, mlir::Block &entry, Types &types);
  void run();

private:
  // Lowering.cpp
  void enter();
  /// Returns false if their end cannot be reached.
  bool lowerOps(llvm::iterator_range<mlir::Block::iterator> ops);
  /// What the block yields, as scalars or tensors of `results`.
  Values lowerBlock(mlir::Block &block, mlir::TypeRange results);
  void lowerOp(mlir::Operation *op);
  void lowerConstant(Value constant);
  void lower(FromDimsOp op);
  bool lowerRequirement(RequireOp op);
  void lower(IfOp op);
  void lower(KeptOp op);

  void define(Value core, View view);
  void define(Value core, Value value);
  void defineAll(ValueRange cores, ValueRange values);
  /// Gives the symbols among `cores` the sizes of the axes that they stand on.
  void defineSymbols(ValueRange cores);
  View viewOf(Value core) const { return values.at(core).view; }
  Value whole(Value core);
  Value element(Value core, ValueRange index = {}) { return tensors.extract(viewOf(core), index); }
  Type elementType(Value core) const { return types.element(dtypeOf(core)); }

  // Loops.cpp
  void lower(WhileOp op);
  void lowerCounted(WhileOp op, size_t counter, Dim limit);

  // Views.cpp
  /// `input` as `result`, whose axis for each of its own is in `axes`.
  void defineAs(Value result, const View &input, ArrayRef<int64_t> axes);
  void lower(ReshapeOp op);
  void lower(TransposeOp op);
  void lower(BroadcastOp op);
  void lower(SliceOp op);
  void lower(PadOp op);
  Value withMemory(Value part, size_t axis);
  void lower(ConcatOp op);

  // Pointwise.cpp
  void lower(MapOp op);
  void lowerChain(ArrayRef<MapOp> chain);
  Value apply(MapOp op, ArrayRef<Value> operands);
  void lower(ReduceOp op);
  /// The start of a reduction of `dtype`, in the type that accumulates it.
  Value identity(Function reduction, DType dtype);
  /// `sums`, of the type that accumulates `dtype`, in `dtype`.
  Value rounded(Value sums, ArrayRef<Dim> shape, DType dtype);

  // Contractions.cpp
  void lower(MatmulOp op);
  void lower(ConvolutionOp op);
  Value convolveGroups(ConvolutionOp op, Value input, ArrayRef<Dim> padded);
  Value sumOfProducts(StringRef name, ValueRange factors, ArrayRef<Dim> shape, DType dtype,
                      Attributes attributes);
  Value addProduct(ValueRange elements, DType dtype);

  // Windows.cpp
  /// `input` with all that the windows of a result of `shape` read. `padded` is set to its shape.
  Value padForWindows(Value input, const Windows &windows, ArrayRef<Dim> shape, Value scalar,
                      Dims &padded);
  SmallVector<mlir::NamedAttribute> attributesOf(ArrayRef<int64_t> strides,
                                                 ArrayRef<int64_t> dilations);
  /// The values of `fold` at every index of `op`, if it is a pool that has a named op.
  Value lowerPool(GenerateOp op, FoldOp fold);

  // Bodies.cpp
  /// Lowers the core ops that `build` adds, in place of `op`.
  void lowerAs(mlir::Operation *op, function_ref<Tensor()> build);
  /// For an op that has no counterpart: as the `tn.generate` of its elements.
  void lowerByElements(mlir::Operation *op);
  void lower(GenerateOp op);
  std::optional<View> directView(LoadOp load, GenerateOp op) const;
  void lower(FoldOp op);

  // Sums.cpp
  /// Returns false unless `op` adds many floats.
  bool lowerLongSum(ReduceOp op);

  // Scans.cpp
  /// Returns false unless `op` is a running add, mul, min or max.
  bool lowerScan(UpdateOp op);

  // Updates.cpp
  void lower(UpdateOp op);
  Value insertBlock(Scatter &scatter);
  Value gatherWrites(Scatter &scatter);
  /// Lowers the ops of the body that are `isLate`, or else the others.
  bool lowerPart(Scatter &scatter, bool isLate);
  /// What a step writes over `old`. `steps` has its index along each pinned axis of the target.
  Value writtenValue(Scatter &scatter, ValueRange steps, Value old);
  Value writeInTurn(UpdateOp op);
  /// Gives `symbols` the index of the element of `shape` at `address`, in row-major order.
  void defineIndex(ArrayRef<Dim> symbols, ArrayRef<Dim> shape, Value address);

  // Sort.cpp
  void lower(ArgsortOp op);
  Value sortedOrder(Value keys, ArrayRef<Dim> shape);

  struct Lowered {
    View view;
    /// Where the value is defined.
    mlir::Block *block = nullptr;
    /// Null until it is needed.
    Value whole;
  };

  mlir::func::FuncOp function;
  Types &types;
  Builder builder;
  Facts &facts;
  Code code;
  DimValues dims;
  TensorCode tensors;
  /// The last op that only checks or prepares the arguments.
  mlir::Operation *endOfEntry = nullptr;
  DenseMap<Value, Lowered> values;
  /// The maps that wait to be computed with their one user, each with those that waited for it.
  DenseMap<Value, SmallVector<MapOp>> chains;
  /// Ops of a scalar body whose results come from the `linalg.generic` around it.
  DenseSet<mlir::Operation *> supplied;
  DenseMap<std::pair<int64_t, Type>, Value> weights;
};

} // namespace tenon::linalg
