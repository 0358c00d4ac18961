/// Branches and loops, and the symbols for the dims that they leave open.

#include "core/builder/Draft.h"

namespace tenon {
namespace {

/// Whether `a` and `b` can be the same value of a branch or a loop.
void checkAlike(ArrayRef<Tensor> a, ArrayRef<Tensor> b, StringRef what) {
  check(a.size() == b.size(), "{0} have {1} and {2} values", what, a.size(), b.size());
  for (auto [position, x, y] : llvm::enumerate(a, b)) {
    std::string types = format("{0}{1} and {2}{3}", x.dtype(), bracketed(shapeOf(valueOf(x))),
                               y.dtype(), bracketed(shapeOf(valueOf(y))));
    check(x.dtype() == y.dtype(), "{0} differ in the type of value {1}: {2}", what, position,
          types);
    if (x.rank() != y.rank())
      fail<RankMismatch>("{0} differ in the rank of value {1}: {2}", what, position, types);
  }
}

/// Ends a block with `values`, under `shapes` but for the axes where those have a symbol of `open`.
void yieldAs(Draft &draft, ArrayRef<Tensor> values, ArrayRef<Dims> shapes, ArrayRef<Dim> open) {
  Tensors refined;
  for (auto [value, wanted] : llvm::zip_equal(values, shapes)) {
    Dims shape = wanted;
    for (auto [dim, own] : llvm::zip_equal(shape, shapeOf(valueOf(value))))
      if (llvm::is_contained(open, dim))
        dim = own;
    refined.push_back(Builder::current().refine(value, shape));
  }
  draft.yield(refined);
}

Tensors finishWith(Draft &draft, ArrayRef<Tensor> like, ArrayRef<Dims> shapes, ArrayRef<Dim> open) {
  Builder &builder = Builder::current();
  SmallVector<mlir::Type> types;
  for (auto [value, shape] : llvm::zip_equal(like, shapes))
    types.push_back(builder.type(shape, value.dtype()));
  for (Dim symbol : open)
    types.push_back(SymbolType::get(builder.context(), symbol));
  return draft.finish(types);
}

struct Branch {
  Tensors values;
  Facts facts;
};

/// A dim of the outer scope that both branches have at `axis` of value `position`.
std::optional<Dim> commonDim(ArrayRef<Branch> branches, size_t position, int64_t axis) {
  auto dimIn = [&](const Branch &branch) {
    return shapeOf(valueOf(branch.values[position]))[axis];
  };
  for (const Branch &source : branches)
    for (Dim candidate : {dimIn(source), source.facts.simplify(dimIn(source))})
      if (Builder::current().isVisible(candidate) &&
          llvm::all_of(branches, [&](const Branch &branch) {
            return branch.facts.proves(eq(candidate, dimIn(branch)));
          }))
        return simplify(candidate);
  return std::nullopt;
}

/// `shapes` with a fresh symbol in place of each symbol of `open`, which is updated to match.
SmallVector<Dims> renamed(SmallVector<Dims> shapes, Dims &open) {
  Substitution names;
  for (Dim &symbol : open)
    symbol = names.try_emplace(symbol, Dim::fresh("n")).first->second;
  for (Dims &shape : shapes)
    for (Dim &dim : shape)
      dim = substitute(dim, names);
  return shapes;
}

} // namespace

Tensors ifElse(Tensor condition, function_ref<Tensors()> then, function_ref<Tensors()> otherwise) {
  check(condition.dtype() == DType::Bool, "a condition must be bool, not {0}", condition);
  condition = reshape(condition, {});
  std::optional<Dims> truth = condition.carried();
  if (truth)
    if (Proof proof = prove(ge(truth->front(), 1)); proof != Proof::Unknown)
      return proof == Proof::Yes ? then() : otherwise();

  Builder &builder = Builder::current();
  Draft draft(IfOp::getOperationName(), condition, {}, {}, 2);
  SmallVector<Branch, 2> branches;
  for (int side : {0, 1}) {
    Builder::Scope scope(builder, draft.block(side));
    if (truth)
      builder.facts().assume(side == 0 ? ge(truth->front(), 1) : le(truth->front(), 0));
    Tensors values = side == 0 ? then() : otherwise();
    branches.push_back({values, builder.facts()});
  }
  checkAlike(branches[0].values, branches[1].values, "the branches");

  SmallVector<Dims> shapes;
  Dims open;
  for (auto [position, value] : llvm::enumerate(branches[0].values)) {
    Dims &shape = shapes.emplace_back();
    for (int64_t axis : llvm::seq(value.rank())) {
      std::optional<Dim> common = commonDim(branches, position, axis);
      shape.push_back(common ? *common : open.emplace_back(Dim::fresh("n")));
    }
  }
  for (int side : {0, 1}) {
    Builder::Scope scope(builder, draft.block(side));
    yieldAs(draft, branches[side].values, shapes, open);
  }
  return finishWith(draft, branches[0].values, shapes, open);
}

Tensors whileLoop(ArrayRef<Tensor> start, function_ref<Tensors(ArrayRef<Tensor>)> body) {
  check(!start.empty() && start[0].dtype() == DType::Bool && start[0].rank() == 0,
        "a loop's condition must be a boolean scalar");
  Builder &builder = Builder::current();
  Tensors initial =
      llvm::map_to_vector<4>(start, [&](Tensor x) { return builder.simplifyType(x); });
  auto shapes = llvm::map_to_vector(initial, [](Tensor x) { return Dims(shapeOf(valueOf(x))); });

  // Suppose that no dim changes, and open each that does until none is left.
  for (Dims open;; shapes = renamed(shapes, open)) {
    Draft draft(WhileOp::getOperationName(), initial, {});
    {
      Builder::Scope scope(builder, draft.block());
      Tensors carried;
      for (auto [value, shape] : llvm::zip_equal(initial, shapes))
        carried.push_back(draft.addTensor(builder.type(shape, value.dtype())));
      for (Dim symbol : open)
        draft.addSymbol(symbol);
      Tensors next = body(carried);
      try {
        checkAlike(carried, next, "the start and the end of the loop's body");
      } catch (const RankMismatch &mismatch) {
        throw Error(mismatch.what()); // No copy of what follows would mend this.
      }

      size_t supposed = open.size();
      for (auto [value, shape] : llvm::zip_equal(next, shapes))
        for (auto [dim, after] : llvm::zip_equal(shape, shapeOf(valueOf(value))))
          if (!llvm::is_contained(open, dim) && !proves(eq(dim, after)))
            dim = open.emplace_back(Dim::fresh("n"));
      if (open.size() > supposed)
        continue;
      yieldAs(draft, next, shapes, open);
    }
    shapes = renamed(shapes, open);
    return finishWith(draft, initial, shapes, open);
  }
}

} // namespace tenon
