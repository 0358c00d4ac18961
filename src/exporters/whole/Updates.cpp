/// `tn.update`. The steps that do not wait for each other make one write, and the others a loop.

#include "exporters/whole/Updates.h"

#include "dim/Joined.h"
#include "exporters/patterns/Scans.h"
#include "exporters/patterns/Scatters.h"
#include "exporters/whole/Forms.h"
#include "exporters/whole/Lanes.h"
#include "exporters/whole/Rewriting.h"

#include "mlir/Dialect/Utils/IndexingUtils.h"

namespace tenon::exporters {
namespace {

/// Each element of a scan reduces this many at each level.
constexpr int64_t blockSize = 16;
/// The last level is quadratic, in a 4,096th of the length.
constexpr int mostLevels = 3;

/// Along the last axis, each element combines those before it, and itself if `isInclusive`. It adds
/// those of its own block to the total of the earlier blocks, which is a shorter scan.
Tensor prefixes(Function function, Tensor x, bool isInclusive, int levels) {
  Tensor identity = constant(identityOf(function, x.dtype()));
  Dims outer = x.shape();
  Dim length = outer.pop_back_val();
  if (levels == 0 || proves(le(length, 2 * blockSize))) {
    Tensor terms = iota(length);
    Tensor ends = unsqueeze(terms, 1);
    Tensor counted = where(isInclusive ? terms <= ends : terms < ends, unsqueeze(x, -2), identity);
    return squeeze(reduce(function, counted, -1), -1);
  }
  Dim blocks = simplify(ceilDiv(length, blockSize));
  Dims none(x.rank(), 0);
  Tensor padded = pad(x, none, joined(Dims(outer.size(), 0), Dim(blockSize - 1)), identity);
  Tensor split =
      reshape(slice(padded, -1, 0, blocks * blockSize), joined(outer, {blocks, blockSize}));
  Tensor before = prefixes(function, squeeze(reduce(function, split, -1), -1), false, levels - 1);
  Tensor all = map(function, {unsqueeze(before, -1), prefixes(function, split, isInclusive, 0)});
  return slice(reshape(all, joined(outer, blocks * blockSize)), -1, 0, length);
}

/// How the steps that run at once write.
struct Writing {
  /// The scalar that is written, or combined with the old element.
  mlir::Value value;
  std::optional<Function> combine;
  bool isUnique;
};

/// Steps in any number can be one write if they ignore the old element, or reduce into it.
std::optional<Writing> asOneWrite(const Scatter &scatter) {
  mlir::Value value = WriteOp(scatter.write).getValue();
  if (scatter.reads.empty())
    return Writing{value, std::nullopt, false};
  auto step = value.getDefiningOp<MapOp>();
  LoadOp read = scatter.reads.front();
  if (!step || !isReduction(step.getFunction()) || scatter.reads.size() > 1 || !read->hasOneUse() ||
      *read->user_begin() != step)
    return std::nullopt;
  return Writing{step.getInputs()[step.getInputs()[0] == read ? 1 : 0], step.getFunction(), false};
}

/// Where the lanes write along one axis of the target.
struct Place {
  Dim index;
  Tensor position;
  /// Set if one lane walks along this axis, and decides nothing else of the place.
  std::optional<Lanes::Run> run;
};

SmallVector<Place> placesOf(const Lanes &lanes, WriteOp write, Tensor target) {
  SmallVector<Place> places;
  for (auto [entry, size] : llvm::zip_equal(write.getIndex(), target.shape())) {
    Dim index = lanes.settled(entry);
    places.push_back({index, lanes.position(index, size), lanes.runOf(index)});
  }
  for (Place &place : places) {
    auto sharesLane = [&](const Place &other) {
      return &other != &place && (Lanes::axesOf(other.position) & lanes.bitOf(place.run->lane));
    };
    if (place.run && (place.run->step != 1 || llvm::any_of(places, sharesLane)))
      place.run.reset();
  }
  return places;
}

Tensor writeBlock(const Lanes &lanes, ArrayRef<Place> places, Tensor target, Tensor values) {
  Dims starts, shape;
  Axes order;
  for (const Place &place : places) {
    starts.push_back(place.run                      ? place.run->start
                     : lanes.isUniform(place.index) ? place.index
                                                    : bind(place.position));
    shape.push_back(place.run ? lanes.extents()[place.run->lane] : 1);
    if (place.run)
      order.push_back(static_cast<int64_t>(place.run->lane));
  }
  Tensor block = reshape(lanes.along(values, order), shape);
  return shape == target.shape() ? block
                                 : build(BlockWrite{valueOf(target), starts, valueOf(block)});
}

/// The axes that are written from end to end become the columns, and the others the rows.
Tensor writeRows(const Lanes &lanes, ArrayRef<Place> places, Tensor target,
                 const Writing &writing) {
  Axes rowAxes, columnAxes, columnLanes;
  AxisSet others = ~AxisSet{0};
  Dim height = 1, width = 1;
  Tensor rows;
  for (auto [axis, place, size] : llvm::enumerate(places, target.shape())) {
    if (place.run && place.run->start == 0 && lanes.extents()[place.run->lane] == size) {
      columnAxes.push_back(static_cast<int64_t>(axis));
      columnLanes.push_back(static_cast<int64_t>(place.run->lane));
      others &= ~lanes.bitOf(place.run->lane);
      width = width * size;
    } else {
      rowAxes.push_back(static_cast<int64_t>(axis));
      rows = rows ? rows * fromDim(size) + place.position : place.position;
      height = height * size;
    }
  }
  Axes rowLanes = lanes.lanesIn(others);
  rows = lanes.along(rows ? rows : fromDim(0), rowLanes);
  Dim count = rows.count();
  rowLanes.append(columnLanes);
  Tensor updates = reshape(lanes.along(lanes[writing.value], rowLanes), {count, width});
  rowAxes.append(columnAxes);
  target = transpose(target, rowAxes);
  Tensor result =
      build(RowWrite{valueOf(reshape(target, {height, width})), valueOf(reshape(rows, count)),
                     valueOf(updates), writing.combine, writing.isUnique});
  return transpose(reshape(result, target.shape()), mlir::invertPermutationVector(rowAxes));
}

Tensor writeAtOnce(UpdateOp op, Lanes lanes, Tensor target, const Writing &writing) {
  mlir::Block &body = op.getBody().front();
  lanes.supply(body.getArgument(0), target);
  Tensor values = lanes.run(op.getBody()).front();
  SmallVector<Place> places = placesOf(lanes, cast<WriteOp>(body.back()), target);
  size_t walking = llvm::count_if(places, [](const Place &place) { return place.run.has_value(); });
  return walking == lanes.extents().size() ? writeBlock(lanes, places, target, values)
                                           : writeRows(lanes, places, target, writing);
}

} // namespace

Tensor vectorize(UpdateOp op) {
  Tensor target = tensorOf(op.getTarget());
  Dims steps = Builder::current().facts().simplify(op.getSteps());
  if (hasNoElements(steps))
    return target;
  if (std::optional<Scan> scan = matchScan(op, Builder::current().facts())) {
    auto axis = static_cast<int64_t>(scan->axis);
    Tensor sums = prefixes(scan->function, moveAxis(termsOf(op), axis, -1), true, mostLevels);
    return convert(moveAxis(sums, -1, axis), dtypeOf(op));
  }

  Dims all = symbolsIn(op.getBody().getArguments());
  std::optional<Scatter> scatter = matchScatter(op);
  Dims parallel, parallelSteps, sequential, sequentialSteps, once;
  for (auto [axis, symbol, extent] : llvm::enumerate(all, steps)) {
    bool isParallel = llvm::is_contained(op.getIndependent(), axis) ||
                      (scatter && !llvm::is_contained(scatter->freeSymbols, symbol));
    (extent == 1 ? once : isParallel ? parallel : sequential).push_back(symbol);
    if (extent != 1)
      (isParallel ? parallelSteps : sequentialSteps).push_back(extent);
  }
  auto lanesOver = [&](ArrayRef<Dim> symbols, ArrayRef<Dim> extents) {
    Lanes lanes(symbols, extents);
    for (Dim symbol : once)
      lanes.fix(symbol, 0);
    return lanes;
  };
  Writing plain{cast<WriteOp>(op.getBody().front().back()).getValue(), std::nullopt, true};
  if (sequential.empty())
    return writeAtOnce(op, lanesOver(parallel, parallelSteps), target, plain);
  // The order of the writes to one element is that of the sequential axes alone.
  if (std::optional<Writing> writing = scatter ? asOneWrite(*scatter) : std::nullopt)
    return writeAtOnce(
        op, lanesOver(joined(parallel, sequential), joined(parallelSteps, sequentialSteps)), target,
        *writing);

  Dim count = product(sequentialSteps);
  return whileLoop({holds(gt(count, 0)), fromDim(0), target}, [&](ArrayRef<Tensor> state) {
    Lanes lanes = lanesOver(parallel, parallelSteps);
    Tensor rest = state[1];
    for (size_t axis = sequential.size() - 1; axis > 0; --axis) {
      lanes.define(sequential[axis], map(Function::Rem, {rest, fromDim(sequentialSteps[axis])}));
      rest = rest / fromDim(sequentialSteps[axis]);
    }
    lanes.define(sequential.front(), rest);
    Tensor counter = state[1] + 1;
    return Tensors{counter < fromDim(count), counter, writeAtOnce(op, lanes, state[2], plain)};
  })[2];
}

} // namespace tenon::exporters
