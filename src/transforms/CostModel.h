#pragma once

#include "core/ir/Ops.h"

namespace tenon {

/// Answers what is likely to be fast. It never decides what is legal, so a wrong estimate costs
/// only time. It knows no target: all the targets of an artifact share one set of kernels.
class CostModel {
public:
  /// `facts` has the bounds that the model and `--assume` put on the inputs' dims.
  explicit CostModel(Facts facts) : facts(std::move(facts)) {}

  /// The value of `dim`, at least 1, with each symbol at a typical size within its bounds.
  double typical(Dim dim) const;
  double typicalCount(ArrayRef<Dim> shape) const;
  /// Roughly the instructions that an op of a scalar body runs, with its loops at a typical length.
  double instructions(mlir::Operation *op) const;

  /// Whether `shape` has enough elements that each thread can take some.
  bool feedsThreads(ArrayRef<Dim> shape) const;
  /// Whether `shape` has too many elements to leave them to one thread.
  bool needsThreads(ArrayRef<Dim> shape) const;
  /// Whether a reduction over `row` is long enough to pay for combining its lanes.
  bool fillsLanes(ArrayRef<Dim> row) const;
  /// How many rows of the shape `row` to reduce at a time, if the lanes should run along that.
  std::optional<int64_t> rowsInReducedBlock(ArrayRef<Dim> row) const;
  /// Whether the elements of a reduction take so long that storing them costs next to nothing.
  bool isCheapToStore(mlir::Operation *reduction) const;
  /// Whether computing `op` in each pass over a row costs less than storing it.
  bool isCheapToRepeat(mlir::Operation *op) const;
  /// Whether the tensor of `op` is a cheap function of its index and of much smaller tensors, as an
  /// attention mask is. Each reader then computes it, which saves memory of quadratic size.
  bool isCheapToRecompute(MapOp op) const;
  /// Whether `op` is a cheap function of one stored tensor and of much smaller ones, as the
  /// difference from a mean is. Several readers then read that tensor instead.
  bool isCheapToDerive(MapOp op) const;
  /// Whether a table lookup is faster than so many `instructions`.
  static bool prefersLookup(double instructions);

  /// Whether a GEMM of two activations is faster in a `tn.group` than alone.
  bool prefersGroup(Dim rows, Dim depth, Dim columns) const;
  /// Whether 16-bit operands make a GEMM faster. A row is rounded in runs of `run` values.
  static bool prefersInt16(Dim run, Dim columns, bool isAttention);

  struct Convolution {
    /// Of the result. The batch is taken to be as small as it can.
    ArrayRef<Dim> shape;
    /// Along the last two spatial axes, where the window is 3 x 3.
    ArrayRef<int64_t> dilations;
    /// The taps along all other axes.
    int64_t planes;
    int64_t channels;
  };
  /// The side of the fastest Winograd tile, or 1 for the direct algorithm.
  int64_t winogradTile(const Convolution &convolution, bool isInt16) const;

private:
  /// The instructions for an element of `value`, which may load only from tensors of up to `small`
  /// elements. It gives up with infinity beyond `budget`.
  double costOfElement(mlir::Value value, double small, double budget) const;
  /// `guess`, moved into the bounds of `dim`.
  double clamped(double guess, Dim dim) const;

  Facts facts;
};

} // namespace tenon
