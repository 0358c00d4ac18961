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

/// Walks back from the grown value. At each step, `value` is `view` of it and grows along `axis`.
class Tracer {
public:
  explicit Tracer(Tensor old) : old(old) {}

  bool trace(mlir::Value value, int64_t axis, const View &view) {
    mlir::Operation *op = value.getDefiningOp();
    if (isa_and_nonnull<RefineOp>(op))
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
      return false;
    if (joint.getAxis() != axis)
      return traceParts(joint, axis, view);
    joints.push_back({joint, view});
    mlir::Value first = joint.getParts().front();
    return haveSameElements(tensorOf(first), view(old)) || trace(first, axis, view);
  }

  SmallVector<Append::Joint> joints;

private:
  /// The growing axis must stay whole, as when a batch and its heads become one axis.
  bool traceReshape(ReshapeOp op, int64_t axis, const View &view) {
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
    return false;
  }

  /// Each part grows by itself, as when keys and values are stacked.
  bool traceParts(ConcatOp op, int64_t axis, const View &view) {
    int64_t across = op.getAxis();
    Dim start = 0;
    return llvm::all_of(op.getParts(), [&](mlir::Value part) {
      Dim size = shapeOf(part)[across];
      Dim offset = std::exchange(start, start + size);
      return trace(part, axis, [=](Tensor x) { return slice(view(x), across, offset, size); });
    });
  }

  Tensor old;
};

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
  ArrayRef<Dim> before = shapeOf(old), after = shapeOf(grown);
  if (before.size() != after.size() || dtypeOf(old) != dtypeOf(grown))
    return std::nullopt;
  Axes changed;
  for (int64_t axis : llvm::seq(std::ssize(before)))
    if (!areEqual(before[axis], after[axis]))
      changed.push_back(axis);
  // The runtime makes room before the first kernel, so it must know the length by then.
  auto isInput = [](Dim symbol) { return Builder::current().facts().isInput(symbol); };
  if (changed.size() != 1 || !llvm::all_of(simplify(after[changed[0]]).symbols(), isInput))
    return std::nullopt;

  Tracer tracer(tensorOf(old));
  if (!tracer.trace(grown, changed[0], std::identity()))
    return std::nullopt;
  llvm::sort(tracer.joints, [](const Append::Joint &a, const Append::Joint &b) {
    return a.op->isBeforeInBlock(b.op);
  });
  return Append{changed[0], std::move(tracer.joints)};
}

} // namespace tenon
