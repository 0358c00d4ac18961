/// A running sum, without a loop over tensors: each element adds its own block's elements to the
/// total of the blocks before it, and those totals are a shorter running sum.

#include "exporters/linalg/Lowering.h"

namespace tenon::linalg {
namespace {

/// An element takes half this many steps at each level, on average.
constexpr int64_t blockSize = 32;
/// The last level is quadratic, in a 32,768th of the length.
constexpr int mostLevels = 3;

/// Along `axis`, element `i` of the `count` combines the first `i + extra` of `x`.
Tensor prefixes(Function function, Tensor x, size_t axis, Dim count, int extra, int levels) {
  auto with = [&](Index index, Dim entry) {
    Dims changed(index);
    changed[axis] = simplify(entry);
    return changed;
  };
  auto combine = [&](Tensor start, Index index, Dim first, Dim end) {
    return foldOver(function, simplify(end - first), start,
                    [&](Index k) { return x.at(with(index, first + k[0])); });
  };
  Tensor identity = constant(identityOf(function, x.dtype()));
  Dims shape = with(x.shape(), count);
  if (levels == 0 || proves(le(count, 2 * blockSize)))
    return generateUnchecked(
        shape, [&](Index index) { return combine(identity, index, 0, index[axis] + extra); });

  Dim blocks = floorDiv(x.dim(axis), blockSize);
  Tensor totals = generateUnchecked(with(shape, blocks), [&](Index index) {
    return combine(identity, index, index[axis] * blockSize, (index[axis] + 1) * blockSize);
  });
  Tensor before = prefixes(function, totals, axis, blocks + 1, 0, levels - 1);
  return generateUnchecked(shape, [&](Index index) {
    Dim end = index[axis] + extra;
    Dim block = floorDiv(end, blockSize);
    return combine(before.at(with(index, block)), index, block * blockSize, end);
  });
}

/// What `op` combines. Blocks are accurate without the f64 that a sequential sum of f32 is given,
/// and many targets lack that type.
Tensor termsOf(UpdateOp op) {
  auto isNarrow = [](Value value) {
    return isFloat(dtypeOf(value)) && dtypeOf(value) != DType::F64;
  };
  auto converts = [](mlir::Operation *other) {
    return isa_and_nonnull<MapOp>(other) && cast<MapOp>(other).getFunction() == Function::Convert;
  };
  auto narrows = [&](mlir::Operation *user) {
    return converts(user) && isNarrow(user->getResult(0));
  };
  mlir::Operation *source = op.getTarget().getDefiningOp();
  if (converts(source) && isNarrow(source->getOperand(0)) &&
      llvm::all_of(op->getUsers(), narrows) && dtypeOf(op) == DType::F64)
    return convert(tensorOf(source->getOperand(0)), DType::F32);
  return tensorOf(op.getTarget());
}

} // namespace

bool Lowering::lowerScan(UpdateOp op) {
  mlir::Block &body = op.getBody().front();
  auto write = cast<WriteOp>(body.back());
  auto step = write.getValue().getDefiningOp<MapOp>();
  ArrayRef<Dim> shape = shapeOf(op);
  if (!step || !isReduction(step.getFunction()) || op.getSteps().size() != shape.size() ||
      !body.getOps<RequireOp>().empty())
    return false;
  auto reads = [&](Value value, ArrayRef<Dim> index) {
    auto load = value.getDefiningOp<LoadOp>();
    return load && load.getInput() == body.getArgument(0) &&
           facts.simplify(load.getIndex()) == index;
  };
  Dims here = facts.simplify(symbolsIn(body.getArguments()));
  for (size_t axis : llvm::seq(shape.size())) {
    Dims next = here;
    Dims steps(shape);
    next[axis] = next[axis] + 1;
    steps[axis] = max(steps[axis] - 1, 0);
    if (facts.simplify(write.getIndex()) == next && reads(step.getInputs()[0], here) &&
        reads(step.getInputs()[1], next) &&
        facts.simplify(op.getSteps()) == facts.simplify(steps)) {
      lowerAs(op, [&] {
        return convert(prefixes(step.getFunction(), termsOf(op), axis, shape[axis], 1, mostLevels),
                       dtypeOf(op));
      });
      return true;
    }
  }
  return false;
}

} // namespace tenon::linalg
