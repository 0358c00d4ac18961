#include "transforms/Appends.h"

#include "core/builder/Builder.h"

#include "mlir/Dialect/Utils/IndexingUtils.h"

namespace tenon {
namespace {

using View = std::function<Tensor(Tensor)>;

bool areEqual(Dim a, Dim b) { return proves(eq(a, b)); }

bool haveSameElements(Tensor a, Tensor b) {
  if (!llvm::equal(a.shape(), b.shape(), areEqual))
    return false;
  bool areSame = false;
  Tensor probe = generateUnchecked(a.shape(), [&](Index index) {
    Place first = placeOf(a, index), second = placeOf(b, index);
    areSame = first.tensor == second.tensor && llvm::equal(first.index, second.index, areEqual);
    return scalar(0, DType::F32);
  });
  valueOf(probe).getDefiningOp()->erase();
  return areSame;
}

/// Whether `op` only drops positions from the start of `axis`.
bool keepsEnd(SliceOp op, int64_t axis) {
  ArrayRef<Dim> from = shapeOf(op.getInput()), to = shapeOf(op);
  return llvm::all_of(llvm::seq(std::ssize(from)), [&](int64_t each) {
    return areEqual(op.getSteps()[each], 1) &&
           areEqual(op.getStarts()[each] + to[each], from[each]) &&
           (each == axis || areEqual(op.getStarts()[each], 0));
  });
}

/// Walks back from the grown value. At each step, `value` is the end of `view` of it, and grows
/// along `axis`. A step gives the position at which `value` ends, counted from the start of the old
/// value.
class Tracer {
public:
  explicit Tracer(Tensor old) : old(old) {}

  std::optional<Dim> trace(mlir::Value value, int64_t axis, const View &view) {
    mlir::Operation *op = value.getDefiningOp();
    if (auto cut = dyn_cast_or_null<SliceOp>(op);
        isa_and_nonnull<RefineOp>(op) || (cut && keepsEnd(cut, axis)))
      return trace(op->getOperand(0), axis, view);
    if (auto reshaped = dyn_cast_or_null<ReshapeOp>(op))
      return traceReshape(reshaped, axis, view);
    if (auto transposed = dyn_cast_or_null<TransposeOp>(op)) {
      auto back = mlir::invertPermutationVector(transposed.getPermutation());
      return trace(transposed.getInput(), transposed.getPermutation()[axis],
                   [=](Tensor x) { return transpose(view(x), back); });
    }
    auto joint = dyn_cast_or_null<ConcatOp>(op);
    if (!joint)
      return std::nullopt;
    return joint.getAxis() == axis ? traceJoint(joint, view) : traceParts(joint, axis, view);
  }

  SmallVector<Append::Joint> joints;

private:
  std::optional<Dim> traceJoint(ConcatOp op, const View &view) {
    int64_t axis = op.getAxis();
    Tensor first = tensorOf(op.getParts().front()), whole = view(old);
    Dim size = first.dim(axis);
    std::optional<Dim> start = whole.dim(axis);
    if (!haveSameElements(first, slice(whole, axis, *start - size, size)))
      start = trace(valueOf(first), axis, view);
    if (!start)
      return std::nullopt;
    joints.push_back({op, view, *start});
    Dim end = *start;
    for (mlir::Value part : op.getParts().drop_front())
      end = end + shapeOf(part)[axis];
    return end;
  }

  /// The growing axis must stay whole, as when a batch and its heads become one axis.
  std::optional<Dim> traceReshape(ReshapeOp op, int64_t axis, const View &view) {
    Dims from = tensorOf(op.getInput()).shape(), to = tensorOf(op).shape();
    for (int64_t inner : llvm::seq(std::ssize(from)))
      if (areEqual(from[inner], to[axis]) && areEqual(product(ArrayRef(from).take_front(inner)),
                                                      product(ArrayRef(to).take_front(axis))))
        return trace(op.getInput(), inner, [=](Tensor x) {
          Tensor outer = view(x);
          Dims shape = from;
          shape[inner] = outer.dim(axis);
          return reshape(outer, shape);
        });
    return std::nullopt;
  }

  /// Each part grows by itself, as when keys and values are stacked.
  std::optional<Dim> traceParts(ConcatOp op, int64_t axis, const View &view) {
    int64_t across = op.getAxis();
    Dim start = 0;
    std::optional<Dim> common;
    for (mlir::Value part : op.getParts()) {
      Dim size = shapeOf(part)[across];
      Dim offset = std::exchange(start, start + size);
      std::optional<Dim> end =
          trace(part, axis, [=](Tensor x) { return slice(view(x), across, offset, size); });
      if (!end || (common && !areEqual(*common, *end)))
        return std::nullopt;
      common = end;
    }
    return common;
  }

  Tensor old;
};

/// The one axis whose size differs.
std::optional<int64_t> changedAxis(mlir::Value old, mlir::Value grown) {
  ArrayRef<Dim> before = shapeOf(old), after = shapeOf(grown);
  if (before.size() != after.size() || dtypeOf(old) != dtypeOf(grown))
    return std::nullopt;
  Axes changed;
  for (int64_t axis : llvm::seq(std::ssize(before)))
    if (!areEqual(before[axis], after[axis]))
      changed.push_back(axis);
  return changed.size() == 1 ? std::optional(changed[0]) : std::nullopt;
}

/// State of a fixed size starts as zeros, which are no positions that calls have appended.
bool startsEmpty(mlir::Value old, int64_t axis) { return !simplify(shapeOf(old)[axis]).constant(); }

/// The runtime makes room before the first kernel, so it must know the lengths by then.
bool isKnownOnEntry(Dim dim) {
  return llvm::all_of(simplify(dim).symbols(),
                      [](Dim symbol) { return Builder::current().facts().isInput(symbol); });
}

mlir::Value unrefined(mlir::Value value) {
  while (value.getDefiningOp<RefineOp>())
    value = value.getDefiningOp()->getOperand(0);
  return value;
}

/// The value that `value` refines, if nothing else reads that on the way.
mlir::Value soleSource(mlir::Value value) {
  while (value.hasOneUse() && value.getDefiningOp<RefineOp>())
    value = value.getDefiningOp()->getOperand(0);
  return value.hasOneUse() ? value : nullptr;
}

/// An update of a concatenation, as `GroupQueryAttention` makes. Nothing else may read the old
/// elements, so the length need not be known before the concatenation, and may come from data.
std::optional<Append> findOverwrite(mlir::Value old, UpdateOp update, int64_t axis) {
  mlir::Value target = soleSource(update.getTarget());
  auto joint = target ? target.getDefiningOp<ConcatOp>() : nullptr;
  if (!joint || joint.getAxis() != axis || soleSource(joint.getParts().front()) != old ||
      !update.getBody().getArgument(0).use_empty())
    return std::nullopt;
  return Append{axis,
                {{joint, std::identity(), shapeOf(old)[axis]}},
                simplify(shapeOf(update)[axis]),
                update};
}

} // namespace

Place placeOf(Tensor x, Index index) {
  Place place{valueOf(x), Dims(index)};
  while (has<traits::Rearranges>(place.tensor.getDefiningOp()) ||
         place.tensor.getDefiningOp<SliceOp>()) {
    Tensor element = place.tensor.getDefiningOp<ElementSource>().buildElement(place.index);
    auto load = valueOf(element).getDefiningOp<LoadOp>();
    place = {load.getInput(), Dims(load.getIndex())};
    load.erase();
  }
  return place;
}

std::optional<Append> findAppend(mlir::Value old, mlir::Value grown) {
  std::optional<int64_t> axis = changedAxis(old, grown);
  if (!axis)
    return std::nullopt;
  if (auto update = unrefined(grown).getDefiningOp<UpdateOp>())
    return startsEmpty(old, *axis) ? findOverwrite(old, update, *axis) : std::nullopt;

  Tracer tracer(tensorOf(old));
  std::optional<Dim> length = tracer.trace(grown, *axis, std::identity());
  Dim kept = shapeOf(grown)[*axis];
  auto isBeside = [&](const Append::Joint &joint) {
    return joint.op->getBlock() == grown.getParentBlock();
  };
  if (!length || !isKnownOnEntry(*length) || !isKnownOnEntry(kept) ||
      !(startsEmpty(old, *axis) || areEqual(*length, kept)) ||
      !llvm::all_of(tracer.joints, isBeside))
    return std::nullopt;
  llvm::sort(tracer.joints, [](const Append::Joint &a, const Append::Joint &b) {
    return a.op->isBeforeInBlock(b.op);
  });
  return Append{*axis, std::move(tracer.joints), simplify(*length), {}};
}

std::optional<BranchedAppend> findBranchedAppend(mlir::Value old, mlir::Value grown) {
  std::optional<int64_t> axis = changedAxis(old, grown);
  auto op = unrefined(grown).getDefiningOp<IfOp>();
  if (!op || !axis || !startsEmpty(old, *axis))
    return std::nullopt;
  BranchedAppend found{cast<mlir::OpResult>(unrefined(grown))};
  Dims lengths;
  for (auto [branch, append] : llvm::zip_equal(op->getRegions(), found.appends)) {
    mlir::Value value = yieldedBy(branch)[found.result.getResultNumber()];
    Builder::current().moveBefore(branch.front().getTerminator());
    if (value.getParentRegion() == &branch)
      append = findAppend(old, value);
    if (append && append->overwrite)
      return std::nullopt;
    lengths.push_back(append ? append->length : shapeOf(old)[*axis] + shapeOf(value)[*axis]);
  }
  bool appends = found.appends[0] || found.appends[1];
  return appends && areEqual(lengths[0], lengths[1]) ? std::optional(found) : std::nullopt;
}

} // namespace tenon
