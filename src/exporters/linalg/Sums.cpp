/// A back end may add the terms of a `linalg.generic` one after another, and the rounding errors of
/// a long sum then grow with its length. So such a sum is exported as sums of blocks.

#include "exporters/linalg/Lowering.h"

namespace tenon::linalg {
namespace {

constexpr int64_t mostPlainTerms = 4096;
constexpr int64_t blockSize = 128;
/// The last sum then has a 16,384th of the terms.
constexpr int levels = 2;
constexpr llvm::StringLiteral isPlainAttribute = "tn.plain";

Tensor sumPlainly(Tensor x, int64_t axis) {
  Tensor sums = reduce(Function::Add, x, axis);
  if (auto op = valueOf(sums).getDefiningOp<ReduceOp>())
    op->setAttr(isPlainAttribute, mlir::UnitAttr::get(op.getContext()));
  return sums;
}

Tensor sumBlocks(Tensor x, int64_t axis) {
  Dims shape = x.shape();
  shape[axis] = simplify(ceilDiv(x.dim(axis), blockSize));
  return generateUnchecked(shape, [&](Index index) {
    Dim first = index[axis] * blockSize;
    Dim count = simplify(min(x.dim(axis) - first, blockSize));
    return foldOver(Function::Add, count, scalar(0, x.dtype()), [&](Index k) {
      Dims source(index);
      source[axis] = first + k[0];
      return x.at(source);
    });
  });
}

} // namespace

bool Lowering::lowerLongSum(ReduceOp op) {
  Dims lengths = llvm::map_to_vector<4>(op.getAxes(),
                                        [&](int64_t axis) { return shapeOf(op.getInput())[axis]; });
  auto isShort = [&](Dim terms) { return facts.proves(le(terms, mostPlainTerms)); };
  // Back ends know a softmax by its form, and fuse it into attention.
  auto source = op.getInput().getDefiningOp<MapOp>();
  bool isSoftmax = source && source.getFunction() == Function::Exp && !product(lengths).constant();
  if (op.getFunction() != Function::Add || !isFloat(dtypeOf(op)) || dtypeOf(op) == DType::F64 ||
      op->hasAttr(isPlainAttribute) || isShort(product(lengths)) || isSoftmax)
    return false;
  // The sides of an image are short enough to be summed one after the other.
  bool isOverImage = lengths.size() < shapeOf(op).size() &&
                     llvm::count_if(lengths, [](Dim length) { return !length.constant(); }) > 1;
  lowerAs(op, [&] {
    Tensor x = convert(tensorOf(op.getInput()), DType::F32);
    for (int64_t axis : llvm::reverse(op.getAxes())) {
      for (int level = 0; level < levels && !isOverImage && !isShort(x.dim(axis)); ++level)
        x = sumBlocks(x, axis);
      x = sumPlainly(x, axis);
    }
    return convert(x, dtypeOf(op));
  });
  return true;
}

} // namespace tenon::linalg
