#include "transforms/Rearrangement.h"

#include "mlir/Dialect/Utils/IndexingUtils.h"

namespace tenon {

Rearrangement::Rearrangement(mlir::Value value) : base(value) {
  while (has<traits::Rearranges>(base.getDefiningOp())) {
    views.push_back(base.getDefiningOp());
    base = views.back()->getOperand(0);
  }
}

Tensor Rearrangement::apply(Tensor x) const {
  for (mlir::Operation *view : llvm::reverse(views)) {
    auto transposition = dyn_cast<TransposeOp>(view);
    x = transposition ? transpose(x, transposition.getPermutation())
                      : reshape(x, shapeOf(view->getResult(0)));
  }
  return x;
}

Tensor Rearrangement::undo(Tensor x) const {
  for (mlir::Operation *view : views) {
    auto transposition = dyn_cast<TransposeOp>(view);
    x = transposition ? transpose(x, mlir::invertPermutationVector(transposition.getPermutation()))
                      : reshape(x, shapeOf(view->getOperand(0)));
  }
  return x;
}

std::optional<Layout> Layout::of(const Rearrangement &rearrangement) {
  Layout layout;
  for (Dim size : tensorOf(rearrangement.base).shape()) {
    auto place = static_cast<double>(layout.rank);
    if (size == 0)
      return std::nullopt;
    if (size != 1)
      layout.factors.push_back({size, place, place + 1, layout.rank});
    ++layout.rank;
  }
  for (mlir::Operation *view : llvm::reverse(rearrangement.views))
    if (auto transposition = dyn_cast<TransposeOp>(view))
      layout.transpose(transposition.getPermutation());
    else if (!layout.reshape(tensorOf(view->getResult(0)).shape()))
      return std::nullopt;
  return layout;
}

void Layout::transpose(ArrayRef<int64_t> permutation) {
  SmallVector<Factor> moved;
  for (auto [place, axis] : llvm::enumerate(permutation))
    for (const Factor &factor : factors)
      if (factor.axis == axis)
        moved.push_back({factor.size, factor.begin, factor.end, static_cast<int64_t>(place)});
  factors = moved;
}

/// How many of the last `factors` have the product `size`, or 0.
static size_t countMaking(Dim size, ArrayRef<Layout::Factor> factors) {
  Dim sofar = 1;
  for (auto [position, factor] : llvm::enumerate(llvm::reverse(factors)))
    if (sofar = sofar * factor.size; simplify(sofar) == size)
      return position + 1;
  return 0;
}

bool Layout::reshape(ArrayRef<Dim> shape) {
  // Neighbours in memory can be cut anew, as from 6 x 4 to 4 x 6.
  SmallVector<Factor> apart(llvm::reverse(factors)), merged;
  for (const Factor &factor : apart)
    if (!merged.empty() && factor.end == merged.back().begin)
      merged.back() = {factor.size * merged.back().size, factor.begin, merged.back().end};
    else
      merged.push_back(factor);
  return deal(apart, shape) || deal(merged, shape);
}

bool Layout::deal(SmallVector<Factor> pending, ArrayRef<Dim> shape) {
  factors.clear();
  rank = 0;
  for (Dim rest : shape) {
    while (rest != 1) {
      if (pending.empty() || rest == 0)
        return false;
      // A fact may have renamed the product of the next factors, as where a size must be even.
      if (size_t count = countMaking(rest, pending); count > 1) {
        for (; count > 0; --count) {
          factors.push_back(pending.pop_back_val());
          factors.back().axis = rank;
        }
        break;
      }
      Factor next = pending.pop_back_val();
      Division whole = dividePolynomials(rest, next.size);
      if (whole.remainder != 0) {
        Division part = dividePolynomials(next.size, rest);
        if (part.remainder != 0)
          return false;
        double middle = (next.begin + next.end) / 2;
        pending.push_back({part.quotient, middle, next.end});
        next = {rest, next.begin, middle};
      }
      rest = whole.remainder == 0 ? whole.quotient : 1;
      factors.push_back({next.size, next.begin, next.end, rank});
    }
    ++rank;
  }
  return pending.empty();
}

bool Layout::isTransposed() const {
  return !factors.empty() && factorOrder().back() + 1 != std::ssize(factors);
}

Axes Layout::axisOrder() const {
  // An axis of size 1 has no place, and goes first.
  SmallVector<double> places(rank, 0);
  for (const Factor &factor : factors)
    places[factor.axis] = std::max(places[factor.axis], factor.end);
  Axes order = llvm::to_vector<4>(llvm::seq(rank));
  llvm::sort(order, [&](int64_t a, int64_t b) {
    return std::pair(places[a], a) < std::pair(places[b], b);
  });
  return order;
}

Axes Layout::factorOrder() const {
  Axes order = llvm::to_vector<4>(llvm::seq(std::ssize(factors)));
  llvm::sort(order, [&](int64_t a, int64_t b) { return factors[a].begin < factors[b].begin; });
  return order;
}

} // namespace tenon
