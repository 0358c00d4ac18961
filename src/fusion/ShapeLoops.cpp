#include "core/builder/Builder.h"
#include "fusion/Body.h"
#include "fusion/Passes.h"
#include "interpreter/Interpreter.h"
#include "transforms/Passes.h"
#include "transforms/Traversal.h"

namespace tenon {
namespace {

/// The dims that a kernel's code evaluates.
Dims dimsUsedBy(GenerateOp kernel) {
  Dims used;
  kernel.getBody().walk([&](mlir::Operation *op) {
    if (auto load = dyn_cast<LoadOp>(op))
      return used.push_back(simplify(load.getAddress()));
    mapDims(op, [&](Dim dim) { return used.emplace_back(dim); });
  });
  return used;
}

/// A divisor of `index` somewhere in `dim` that also divides `extent`.
std::optional<Dim> findDivisor(Dim dim, Dim index, Dim extent) {
  if (!dim.mentions(index))
    return std::nullopt;
  for (const Term &term : dim.terms())
    for (Dim atom : term.factors) {
      if (atom.kind() == Dim::Kind::FloorDiv && atom.operands()[0] == index) {
        auto [quotient, remainder] = dividePolynomials(extent, atom.operands()[1]);
        if (remainder == 0 && quotient != 1 && proves(ge(quotient, 0)))
          return atom.operands()[1];
      }
      for (Dim operand : atom.operands())
        if (std::optional<Dim> divisor = findDivisor(operand, index, extent))
          return divisor;
    }
  return std::nullopt;
}

Dims splitShape(GenerateOp kernel) {
  Dims used = dimsUsedBy(kernel);
  Dims shape;
  for (auto [index, extent] :
       llvm::zip_equal(symbolsIn(kernel.getBody().getArguments()), shapeOf(kernel))) {
    std::optional<Dim> divisor;
    for (Dim dim : used)
      if ((divisor = findDivisor(dim, index, extent)))
        break;
    if (divisor)
      llvm::append_values(shape, dividePolynomials(extent, *divisor).quotient, *divisor);
    else if (extent != 1)
      shape.push_back(extent);
  }
  return shape;
}

/// Where several heads share their keys, those heads become rows of one product.
Dims splitSharedHeads(GenerateOp kernel) {
  Dim address = simplify(dotOf(kernel).getRight().getAddress());
  Dims shape;
  for (auto [index, extent] :
       llvm::zip(symbolsIn(kernel.getBody().getArguments()), shapeOf(kernel).drop_back()))
    if (std::optional<Dim> divisor = findDivisor(address, index, extent))
      llvm::append_values(shape, dividePolynomials(extent, *divisor).quotient, *divisor);
    else
      shape.push_back(extent);
  shape.push_back(shapeOf(kernel).back());
  return shape;
}

Dims mergedShape(GenerateOp kernel) {
  Dims used = dimsUsedBy(kernel);
  Dims indices = symbolsIn(kernel.getBody().getArguments());
  Dims shape;
  for (auto [axis, extent] : llvm::enumerate(shapeOf(kernel))) {
    // Two axes are one if every dim depends on them only through `outer * extent + inner`.
    auto isUnchanged = [&](Dim dim) {
      Dim outer = indices[axis - 1];
      return substitute(dim, {{outer, 0}, {indices[axis], outer * extent + indices[axis]}}) == dim;
    };
    if (axis > 0 && llvm::all_of(used, isUnchanged))
      shape.back() = shape.back() * extent;
    else
      shape.push_back(extent);
  }
  return shape;
}

GenerateOp rebuild(Builder &builder, GenerateOp kernel, ArrayRef<Dim> shape) {
  builder.moveBefore(kernel);
  Dims original(shapeOf(kernel));
  Tensor rebuilt = generateUnchecked(shape, [&](Index index) {
    return kernel.buildElement(builder.facts().simplify(reshapeIndex(index, shape, original)));
  });
  builder.replace(kernel, reshape(rebuilt, original));
  return valueOf(rebuilt).getDefiningOp<GenerateOp>();
}

} // namespace

void shapeLoops(mlir::func::FuncOp function) {
  // Each round splits an axis in two; a reshape seldom makes more than eight of one.
  constexpr int mostRounds = 3;
  Builder builder(function, evaluateOp);
  for (mlir::Operation *op : tensorOpsOf(function)) {
    auto kernel = dyn_cast<GenerateOp>(op);
    if (!kernel || llvm::is_contained(shapeOf(kernel), 0))
      continue;
    if (DotOp dot = dotOf(kernel)) {
      // This also folds a mask's arithmetic on positions.
      if (isStridedGemm(dot))
        rebuild(builder, kernel, splitSharedHeads(kernel));
      continue;
    }
    // The first round always rebuilds: that folds what fusion has brought together.
    for (int round = 0; round < mostRounds; ++round)
      if (Dims shape = splitShape(kernel); round == 0 || shape != shapeOf(kernel))
        kernel = rebuild(builder, kernel, shape);
    if (Dims shape = mergedShape(kernel); shape != shapeOf(kernel))
      rebuild(builder, kernel, shape);
  }
  removeDeadOps(function);
}

} // namespace tenon
