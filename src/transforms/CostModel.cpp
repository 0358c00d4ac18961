#include "transforms/CostModel.h"

#include "core/builder/Builder.h"
#include "transforms/Traversal.h"

namespace tenon {
namespace {

/// Of a dynamic dim: between a batch and a sequence.
constexpr double typicalSize = 64;
/// The side of a dynamic image, times its channels. Networks halve the one as they double the
/// other.
constexpr double typicalSideTimesChannels = 4096;

/// Of a dynamic volume or clip.
constexpr double typicalDepth = 8;
/// Threads share out the rows of a kernel. With fewer rows, some of them would be idle.
constexpr double fewestRows = 8;
/// In elements: some tens of microseconds.
constexpr double largestSerialKernel = 1 << 16;
constexpr double shortestReducedRow = 128;
/// In instructions. It does not admit `exp`.
constexpr double largestRepeatedCost = 12;
/// A tensor is much smaller than one with this many times its elements.
constexpr double leastExpansion = 8;
/// A sum of this many terms is stored at little cost.
constexpr double fewestStoredTerms = 16;
/// In instructions, where a lookup takes one lane at a time.
constexpr double costOfLookup = 24;

/// A group packs each right operand whole, which pays only if one side is as short as a head.
constexpr int64_t largestHead = 256;

/// 16-bit runs are padded to a multiple of this.
constexpr int64_t int16RunUnit = 2 * panelWidth;
/// With fewer columns, rounding a row takes as long as 16 bits save.
constexpr int64_t fewestInt16Columns = 32;

/// With fewer channels or filters, Winograd's transforms take more time than they save.
constexpr int64_t fewestWinogradChannels = 16;
/// The multiplications that take as long as reading a weight from memory, on two cores: between 14
/// on Zen 5 and 26 on Ice Lake.
constexpr double costOfWeight = 20;
/// The same in 16 bits, on Zen 5.
constexpr double costOfInt16Weight = 26;
/// The same for transforming one value of a tile, in or out.
constexpr double costOfTransform = 10;

} // namespace

double CostModel::clamped(double guess, Dim dim) const {
  Interval bounds = facts.range(facts.simplify(dim));
  return std::clamp(guess, static_cast<double>(bounds.low), static_cast<double>(bounds.high));
}

double CostModel::typical(Dim dim) const {
  auto sizeOf = [&](Dim symbol) { return static_cast<int64_t>(clamped(typicalSize, symbol)); };
  try {
    return static_cast<double>(std::max<int64_t>(evaluate(dim, sizeOf), 1));
  } catch (const DimOverflow &) {
    return static_cast<double>(INT64_MAX);
  }
}

double CostModel::typicalCount(ArrayRef<Dim> shape) const {
  double count = 1;
  for (Dim dim : shape)
    count *= typical(dim);
  return count;
}

double CostModel::instructions(mlir::Operation *op) const {
  if (auto map = dyn_cast<MapOp>(op))
    return infoOf(map.getFunction()).cost;
  double cost = isa<ConstantOp, YieldOp>(op) ? 0 : isa<BindOp>(op) ? costOfLookup : 1;
  for (mlir::Region &region : op->getRegions())
    for (mlir::Operation &inner : region.front())
      cost += instructions(&inner);
  auto fold = dyn_cast<FoldOp>(op);
  return fold ? cost * typicalCount(fold.getExtents()) : cost;
}

bool CostModel::feedsThreads(ArrayRef<Dim> shape) const {
  return typicalCount(shape) >= fewestRows;
}

bool CostModel::needsThreads(ArrayRef<Dim> shape) const {
  return typicalCount(shape) > largestSerialKernel;
}

bool CostModel::fillsLanes(ArrayRef<Dim> row) const {
  return typicalCount(row) >= shortestReducedRow;
}

std::optional<int64_t> CostModel::rowsInReducedBlock(ArrayRef<Dim> row) const {
  // A block stays in L1, and its result is small beside it.
  constexpr double blockElements = 1 << 13;
  constexpr double fewestColumns = 4;
  double columns = typicalCount(row);
  if (columns < fewestColumns)
    return std::nullopt;
  return static_cast<int64_t>(std::max(blockElements / columns, 2 * fewestStoredTerms));
}

bool CostModel::isCheapToStore(mlir::Operation *reduction) const {
  double results = typicalCount(shapeOf(reduction->getResult(0)));
  double terms = isa<ReduceOp>(reduction)
                     ? typicalCount(shapeOf(reduction->getOperand(0))) / results
                     : instructions(reduction);
  return terms >= fewestStoredTerms && terms * results > largestSerialKernel;
}

bool CostModel::isCheapToRepeat(mlir::Operation *op) const {
  return instructions(op) <= largestRepeatedCost;
}

double CostModel::costOfElement(mlir::Value value, double small, double budget) const {
  mlir::Operation *op = lookThrough<traits::View>(value).getDefiningOp();
  if (isMadeOfDims(op) || tensorOf(value).uniformValue())
    return 0;
  if (typicalCount(shapeOf(lookThrough<traits::View>(value))) <= small)
    return 1;
  if (!isa_and_nonnull<MapOp>(op))
    return INFINITY;
  double cost = std::max(instructions(op), 1.0);
  for (mlir::Value operand : op->getOperands())
    cost += cost > budget ? INFINITY : costOfElement(operand, small, budget - cost);
  return cost;
}

bool CostModel::isCheapToRecompute(MapOp op) const {
  return costOfElement(op, typicalCount(shapeOf(op)) / leastExpansion, largestRepeatedCost) <=
         largestRepeatedCost;
}

bool CostModel::isCheapToDerive(MapOp op) const {
  double small = typicalCount(shapeOf(op)) / leastExpansion;
  auto large = llvm::filter_to_vector(op.getInputs(), [&](mlir::Value x) {
    return typicalCount(shapeOf(lookThrough<traits::View>(x))) > small;
  });
  return instructions(op) <= 1 && !large.empty() && llvm::all_equal(large) &&
         bytesOf(dtypeOf(large.front())) <= bytesOf(dtypeOf(op)) &&
         !has<traits::MovesData>(lookThrough<traits::Aliases>(large.front()).getDefiningOp());
}

bool CostModel::prefersLookup(double instructions) { return instructions > costOfLookup; }

bool CostModel::prefersGroup(Dim rows, Dim depth, Dim columns) const {
  // Alone, a GEMM of few rows can be shared out by its columns.
  return feedsThreads(rows) &&
         (facts.proves(le(depth, largestHead)) || facts.proves(le(columns, largestHead)));
}

bool CostModel::prefersInt16(Dim run, Dim columns, bool isAttention) {
  auto isMostlyFull = [](int64_t length) {
    return length > 0 &&
           4 * length >= 3 * int16RunUnit * llvm::divideCeilSigned(length, int16RunUnit);
  };
  return (run.constant() ? isMostlyFull(run.offset()) : isAttention) &&
         columns.constant().value_or(fewestInt16Columns) >= fewestInt16Columns;
}

int64_t CostModel::winogradTile(const Convolution &convolution, bool isInt16) const {
  ArrayRef<Dim> shape = convolution.shape;
  if (std::min(convolution.channels, shape.back().offset()) < fewestWinogradChannels)
    return 1;
  auto channels = static_cast<double>(convolution.channels);
  auto planes = static_cast<double>(convolution.planes);
  auto inputs = channels * planes, outputs = static_cast<double>(shape.back().offset());
  double depth = 1;
  for (Dim extent : shape.drop_front().drop_back(3))
    depth *= std::max(clamped(typicalDepth, extent), 1.0);
  auto multiplications = [&](int64_t tile) {
    double tiles = std::max(clamped(1, shape.front()), 1.0) * depth;
    // Networks dilate in place of a stride, so their images are that much larger.
    for (auto [side, step] :
         llvm::zip_equal(shape.drop_back().take_back(2), convolution.dilations)) {
      auto phases = static_cast<double>(step);
      double length = std::max(clamped(typicalSideTimesChannels / channels * phases, side), 1.0);
      tiles *= phases * std::ceil(length / phases / static_cast<double>(tile));
    }
    // The direct algorithm skips the planes that lie in the padding.
    auto points = tile == 1 ? 9 * std::min(depth / planes, 1.0)
                            : static_cast<double>((tile + 2) * (tile + 2));
    double transforms = tile == 1 ? 0 : tiles * (inputs + outputs) * costOfTransform;
    double fewestTiles = isInt16 ? costOfInt16Weight : costOfWeight;
    return points * (inputs * outputs * std::max(tiles, fewestTiles) + transforms);
  };
  return std::ranges::min({1, 2, 4}, {}, multiplications);
}

} // namespace tenon
