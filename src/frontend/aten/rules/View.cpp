/// Ops whose results share memory with their input.

#include "frontend/aten/Rules.h"
#include "frontend/aten/memory/Views.h"
#include "frontend/ops/Shapes.h"

namespace tenon::aten {
namespace {

/// Each piece of a split is a value of its own.
constexpr int64_t mostPieces = 1 << 16;

/// `target` with its -1 worked out.
Dims completed(const Call &call, ArrayRef<Dim> target) {
  return reshapeInferring(call[0], target, /*zeroCopies=*/false).shape();
}

Alias flattened(const Call &call) {
  const Alias &x = call.alias(0);
  int64_t first = call.axis(1, 0);
  int64_t last = call.axis(2, -1);
  check(first <= last, "the first axis comes after the last");
  if (x.rank() > 0 && first == last)
    return x;
  return reshaped(x, x.rank() == 0 ? Dims{1} : mergeAxes(call[0], first, last + 1).shape());
}

Alias unflattened(const Call &call) {
  Dims shape = call.alias(0).shape();
  int64_t axis = call[0].axis(call.integer(1));
  Dims parts = reshapeInferring(iota(shape[axis]), call.dims(2), false).shape();
  return viewAs(call.alias(0), joined(ArrayRef(shape).take_front(axis), parts,
                                      ArrayRef(shape).drop_front(axis + 1)));
}

/// Rank is static, so where a size may or may not be 1, the file's rank decides and is checked.
Alias withoutUnitAxes(const Call &call, ArrayRef<int64_t> axes) {
  const Alias &x = call.alias(0);
  if (x.rank() == 0)
    return x;
  Dims shape = x.shape();
  Axes removed;
  Axes open;
  for (int64_t axis : normalizeAxes(axes, x.rank()))
    if (Proof isUnit = prove(eq(shape[axis], 1)); isUnit != Proof::No)
      (isUnit == Proof::Yes ? removed : open).push_back(axis);
  if (call.declaredRank == x.rank() - std::ssize(removed) - std::ssize(open))
    removed.append(open);
  else
    for (int64_t axis : open)
      require(ne(shape[axis], 1),
              "axis {} of {} has size 1, so the rank would not be the one that was compiled", axis,
              shape);
  for (int64_t axis : removed)
    require(eq(shape[axis], 1),
            "axis {} of {} is not of size 1, so the rank would not be the one that was compiled",
            axis, shape);
  return squeezed(x, removed);
}

Alias swapped(const Alias &x, int64_t a, int64_t b) {
  Axes order = axisRange(0, x.rank());
  if (x.axis(a) != x.axis(b))
    std::swap(order[x.axis(a)], order[x.axis(b)]);
  return permuted(x, order);
}

Alias moved(const Call &call) {
  const Alias &x = call.alias(0);
  if (x.rank() == 0)
    return x;
  Axes from = normalizeAxes(call.integers(1), x.rank());
  Axes to = normalizeAxes(call.integers(2), x.rank());
  check(from.size() == to.size(), "it has {0} sources and {1} destinations", from.size(),
        to.size());
  Axes others = axisRange(0, x.rank());
  llvm::erase_if(others, [&](int64_t axis) { return llvm::is_contained(from, axis); });
  ArrayRef<int64_t> next = others;
  Axes order;
  for (int64_t place : llvm::seq(x.rank())) {
    auto *found = llvm::find(to, place);
    order.push_back(found == to.end() ? next.consume_front() : from[found - to.begin()]);
  }
  return permuted(x, order);
}

Alias narrowed(const Call &call) {
  Dim size = call[0].dim(call.integer(1));
  Dim start = simplify(select(call.dim(2), call.dim(2), call.dim(2) + size));
  Dim length = call.dim(3);
  for (Condition fits : {ge(start, 0), ge(length, 0), le(start + length, size)})
    require(fits, "{} elements from {} do not fit an axis of {}", length, call.dim(2), size);
  return sliced(call.alias(0), call.integer(1), start, length);
}

/// How many results a split has: a constant, or else what the file says, which is then required.
int64_t pieceCount(const Call &call, Dim count) {
  std::optional<int64_t> known = simplify(count).constant();
  if (!known)
    known = call.declaredCount;
  if (!known)
    fail("the number of its results, {0}, must be known when compiling", simplify(count));
  require(eq(count, *known), "it gives {} pieces, and was compiled for {}", count, *known);
  check(*known >= 0 && *known <= mostPieces, "it cannot give {0} pieces", *known);
  return *known;
}

Value pieces(const Call &call, int64_t axis, ArrayRef<Dim> sizes) {
  Dim total = 0;
  for (Dim size : sizes) {
    require(ge(size, 0), "the pieces {} have a negative size", sizes);
    total = total + size;
  }
  require(eq(total, call[0].dim(axis)), "the pieces {} do not add up to {}", sizes,
          call[0].dim(axis));
  Values items;
  Dim start = 0;
  for (Dim size : sizes)
    items.push_back(sliced(call.alias(0), axis, std::exchange(start, start + size), size));
  return Value::ofList(items);
}

Value piecesOfSize(const Call &call, Dim size, Dim count) {
  int64_t axis = call.integer(2, 0);
  Dims sizes(std::max<int64_t>(pieceCount(call, count), 1), size);
  sizes.back() = simplify(call[0].dim(axis) - size * (sizes.size() - 1));
  return pieces(call, axis, sizes);
}

Value split(const Call &call) {
  Dim total = call[0].dim(call.integer(2, 0));
  Dim size = call.dim(1);
  require(ge(size, min(total, 1)), "an axis of {} cannot be split into pieces of {}", total, size);
  return piecesOfSize(call, size, max(ceilDiv(total, max(size, 1)), 1));
}

Value chunk(const Call &call) {
  Dim total = call[0].dim(call.integer(2, 0));
  int64_t chunks = call.integer(1);
  check(chunks > 0, "the number of chunks must be positive");
  Dim size = simplify(ceilDiv(total, chunks));
  bool isEven = proves(eq(size * chunks, total));
  return piecesOfSize(call, size,
                      isEven ? chunks : select(total - 1, ceilDiv(total, max(size, 1)), chunks));
}

Value splitIntoSections(const Call &call) {
  Dim total = call[0].dim(call.integer(2, 0));
  int64_t count = pieceCount(call, call.dim(1));
  check(count > 0, "the number of sections must be positive");
  // The first sections take what is left over, one element each.
  Dims sizes;
  for (int64_t section : llvm::seq(count))
    sizes.push_back(simplify(ceilDiv(total - section, count)));
  return pieces(call, call.integer(2, 0), sizes);
}

/// Expands each of `items` to the shape that all broadcast to.
Value broadcastTogether(ArrayRef<Value> items) {
  Dims shape;
  for (const Value &item : items)
    shape = broadcastShapes(shape, item.alias().shape());
  return Value::ofList(llvm::map_to_vector<4>(
      items, [&](const Value &item) -> Value { return expanded(item.alias(), shape); }));
}

Value grids(const Call &call) {
  Values items = call.value(0).list().items;
  int64_t rank = std::ssize(items);
  bool swaps = call.text(1, "ij") == "xy" && rank > 1;
  for (auto [position, item] : llvm::enumerate(items)) {
    check(item.alias().rank() <= 1, "it takes vectors");
    int64_t axis = swaps && position < 2 ? 1 - position : position;
    item = viewAs(item.alias(), replaced(Dims(rank, 1), axis, product(item.alias().shape())));
  }
  return broadcastTogether(items);
}

Value unbind(const Call &call) {
  int64_t axis = call.integer(1, 0);
  Values items;
  for (int64_t position : llvm::seq(pieceCount(call, call[0].dim(axis))))
    items.push_back(selected(call.alias(0), axis, position));
  return Value::ofList(items);
}

Alias stridedAs(const Call &call) {
  return strided(call.alias(0), call.dims(1), call.dims(2),
                 call.has(3) ? std::optional(call.dim(3)) : std::nullopt);
}

} // namespace

void addViewRules(Rules &rules) {
  auto add = [&](StringRef ops, Rules::Build build) {
    rules.add(ops, Strides::View, std::move(build));
  };
  add("alias detach lift_fresh resolve_conj resolve_neg prims.view_of",
      [](const Call &call) { return call.alias(0); });
  add("view _unsafe_view _reshape_alias",
      [](const Call &call) { return viewAs(call.alias(0), completed(call, call.dims(1))); });
  add("view_as", [](const Call &call) { return viewAs(call.alias(0), call.alias(1).shape()); });
  rules.add("view.dtype", Strides::Given,
            [](const Call &call) { return reinterpreted(call.alias(0), call.dtype(1)); });
  add("reshape",
      [](const Call &call) { return reshaped(call.alias(0), completed(call, call.dims(1))); });
  add("reshape_as",
      [](const Call &call) { return reshaped(call.alias(0), call.alias(1).shape()); });
  add("flatten.using_ints prims.collapse", flattened);
  add("unflatten.int", unflattened);
  add("prims.split_dim", [](const Call &call) {
    return apply("aten.unflatten.int",
                 {call.value(0), call.value(1), Value::ofDims({call.dim(2), -1})});
  });
  add("unsqueeze", [](const Call &call) { return unsqueezed(call.alias(0), call.integer(1)); });
  add("squeeze",
      [](const Call &call) { return withoutUnitAxes(call, axisRange(0, call[0].rank())); });
  add("squeeze.dim squeeze.dims prims.squeeze",
      [](const Call &call) { return withoutUnitAxes(call, call.integers(1)); });

  add("permute", [](const Call &call) { return permuted(call.alias(0), call.integers(1)); });
  add("transpose.int swapaxes swapdims",
      [](const Call &call) { return swapped(call.alias(0), call.integer(1), call.integer(2)); });
  rules.add("transpose_", inPlace(*rules.find("aten.transpose.int")));
  add("t", [](const Call &call) {
    check(call.alias(0).rank() <= 2, "its input must have at most rank 2");
    return swapped(call.alias(0), 0, -1);
  });
  add("mT", [](const Call &call) { return swapped(call.alias(0), -2, -1); });
  add("numpy_T", [](const Call &call) {
    return permuted(call.alias(0), llvm::to_vector(llvm::reverse(llvm::seq(call[0].rank()))));
  });
  add("movedim.int movedim.intlist", moved);

  add("expand broadcast_to",
      [](const Call &call) { return expanded(call.alias(0), call.dims(1)); });
  add("expand_as", [](const Call &call) { return expanded(call.alias(0), call.alias(1).shape()); });
  add("slice.Tensor", [](const Call &call) {
    return slicedAsInPython(call.alias(0), call.integer(1, 0), call.dim(2, 0),
                            call.dim(3, INT64_MAX), call.dim(4, 1));
  });
  add("narrow narrow.Tensor", narrowed);
  add("select.int",
      [](const Call &call) { return selected(call.alias(0), call.integer(1), call.dim(2)); });
  add("diagonal", [](const Call &call) {
    return diagonal(call.alias(0), call.dim(1, 0), call.integer(2, 0), call.integer(3, 1));
  });
  add("unfold", [](const Call &call) {
    return unfolded(call.alias(0), call.integer(1), call.dim(2), call.dim(3));
  });
  rules.add("as_strided", {stridedAs, Strides::View, true});

  add("split.Tensor unsafe_split.Tensor", split);
  add("split_with_sizes split.sizes unsafe_split_with_sizes",
      [](const Call &call) { return pieces(call, call.integer(2, 0), call.dims(1)); });
  add("chunk unsafe_chunk", chunk);
  add("tensor_split.sections", splitIntoSections);
  add("unbind.int", unbind);
  add("broadcast_tensors",
      [](const Call &call) { return broadcastTogether(call.value(0).list().items); });
  add("meshgrid meshgrid.indexing", grids);
}

} // namespace tenon::aten
