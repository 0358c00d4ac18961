#pragma once

#include "core/builder/Builder.h"
#include "core/ir/Call.h"
#include "exporters/patterns/Pools.h"
#include "exporters/tosa/graph/Functions.h"
#include "exporters/tosa/layout/Operations.h"

namespace tenon::exporters {
struct BlockWrite;
struct RowWrite;
} // namespace tenon::exporters

namespace tenon::tosa {

/// Writes the body of one prepared core function in TOSA.
class Lowering {
public:
  /// Fills `entry`, whose arguments are the function's, up to its `func.return`.
  Lowering(mlir::func::FuncOp function, mlir::Block &entry, exporters::Types &types,
           Reporter &reporter);
  void run();

private:
  // Lowering.cpp
  /// Whether the requirements on the inputs' dims hold. Absent if there are none.
  Wire inputsFit();
  void lowerOps(llvm::iterator_range<mlir::Block::iterator> ops);
  void lowerOp(mlir::Operation *op);
  void checkSizes(mlir::Value result) const;
  /// Lowers the core ops that `build` adds, in place of `op`.
  void lowerAs(mlir::Operation *op, function_ref<Tensor()> build);
  View constantView(const Array &array, StringRef name = "");
  View zerosLike(mlir::Value core);
  void lower(FromDimsOp op);
  void lower(KeptOp op);
  /// In the type that a function's signature gives it.
  Wire asPort(mlir::Value core);

  const View &viewOf(mlir::Value core) const { return views.at(core); }
  void define(mlir::Value core, View view) { views[core] = std::move(view); }
  DType demoted(mlir::Value core) const { return code.types.demoted(dtypeOf(core)); }
  /// The value of a scalar, if that is a constant.
  std::optional<double> uniformValue(const View &view) const;

  // Control.cpp
  /// As it passes into or out of a region.
  Wire carried(mlir::Value core);
  void defineCarried(ArrayRef<mlir::Value> cores, mlir::ValueRange values, ArrayRef<Wire> like);
  void lower(IfOp op);
  void lowerBothBranches(IfOp op);
  void lower(WhileOp op);
  void unroll(WhileOp op, int64_t steps);

  // Views.cpp
  /// The vector of `start + i * step`, for each `i` below `count`.
  Wire positions(Dim count, Dim start, int64_t step);
  /// `positions`, each moved into an axis of `size`.
  Wire clamped(const Wire &positions, Dim size);
  View sliced(const View &x, int64_t axis, Dim start, Dim size, int64_t step);
  void lower(SliceOp op);
  void lower(PadOp op);
  void lower(ConcatOp op);

  // Pointwise.cpp
  std::optional<View> decided(MapOp op, ArrayRef<View> operands);
  void lower(MapOp op);
  void lower(ReduceOp op);

  // Quantization.cpp
  void lower(QuantizeOp op);
  void lowerRescale(mlir::Operation *op);

  // Contractions.cpp
  /// An operand of a product, as TOSA takes it.
  struct Factor {
    mlir::Value value;
    double zeroPoint = 0;
  };
  /// Absent for integers that are not bytes less a constant.
  std::optional<Factor> factorOf(mlir::Value operand) const;
  void lower(MatmulOp op);
  void lower(ConvolutionOp op);

  // Windows.cpp
  /// An input of rank 4 or 5, with the attributes of an op that slides over it.
  struct Sliding {
    Wire input;
    Dims positions;
    Sizes taps, strides, dilations, padding;
  };
  /// Absent if TOSA's attributes cannot describe the windows, or its layout does not suit `x`.
  std::optional<Sliding> slide(const View &x, const exporters::Windows &windows,
                               ArrayRef<Dim> result);
  Wire convolve(StringRef name, const Sliding &sliding, const Wire &weights, Dim filters,
                std::pair<double, double> zeroPoints = {});
  void lowerPool(GenerateOp op);
  /// The quotient, if `op` divides the sums of a pool by the sizes of its windows.
  std::optional<View> averageOf(MapOp op) const;
  /// `result` as a nearest resize, if it repeats each pixel of an image.
  View withRepeatsAsResize(const View &result);
  void lowerResize(mlir::Operation *op);

  // Updates.cpp
  void lower(UpdateOp op);
  void lower(UpdateOp op, const exporters::BlockWrite &write);
  void lower(UpdateOp op, const exporters::RowWrite &write);

  struct Average {
    View quotients;
    Array counts;
  };

  mlir::func::FuncOp function;
  Builder builder;
  const Facts &facts;
  Code code;
  DenseMap<mlir::Value, View> views;
  /// In a branch that is computed whether or not it is taken: whether it is. A loop there might
  /// not end otherwise.
  Wire isTaken;
  /// By the sums of each pool.
  DenseMap<mlir::Value, Average> averages;
};

} // namespace tenon::tosa
