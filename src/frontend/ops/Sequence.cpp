#include "frontend/ops/Sequence.h"

#include "frontend/ops/Arithmetic.h"
#include "frontend/ops/Reductions.h"
#include "frontend/ops/Shapes.h"
#include "frontend/ops/Slicing.h"

namespace tenon {
namespace {

Sequence::CommonShape commonShapeOf(Tensor item) {
  Dims shape = item.shape();
  return {shape.begin(), shape.end()};
}

/// The vector `x` with `part` in place of the `count` elements from `start`.
Tensor splice(Tensor x, Dim start, Dim count, Tensor part = {}) {
  Tensors pieces{slice(x, 0, 0, start)};
  if (part)
    pieces.push_back(part);
  pieces.push_back(slice(x, 0, start + count, x.dim(0) - start - count));
  return concat(pieces, 0);
}

/// Where an item starts in `whole`, in which the items have the given `sizes`.
Dim startOf(Tensor whole, Tensor sizes, Dim position) {
  if (proves(eq(position, sizes.dim(0))))
    return whole.dim(0);
  return bindSize(sumAll(slice(sizes, 0, 0, position)));
}

Dim entryOf(Tensor sizes, Dim position) { return bindSize(slice(sizes, 0, position, 1)); }

Dims shapeAt(const Sequence::Packed &packed, Dim position) {
  check(packed.common.has_value(), "the rank of the items is not known here: the sequence starts "
                                   "empty, or is an input without a shape");
  Dim rank = entryOf(packed.ranks, position);
  require(eq(rank, packed.common->size()),
          "an item of the sequence has rank {}, and must have rank {}", rank,
          Dim(packed.common->size()));
  Dim start = startOf(packed.shapes, packed.ranks, position);
  Dims shape;
  for (auto [axis, dim] : llvm::enumerate(*packed.common))
    shape.push_back(dim && !packed.origin ? *dim : entryOf(packed.shapes, start + axis));
  return shape;
}

/// The item that each position belongs to, where items of the given sizes lie end to end.
Tensor ownersOf(Tensor starts, Dim total) {
  Tensor marks = update(full({total + 1}, 0, DType::I64), starts.shape(), {},
                        [&](Tensor current, Index item) -> Write {
                          Dim start = bind(starts.at(item));
                          return {{start}, current.at({start}) + 1};
                        });
  return cumulative(Function::Add, slice(marks, 0, 0, total), 0) - 1;
}

} // namespace

std::optional<Sequence::CommonShape> meet(const std::optional<Sequence::CommonShape> &a,
                                          const std::optional<Sequence::CommonShape> &b) {
  if (!a || !b)
    return a ? a : b;
  if (a->size() != b->size())
    return Sequence::CommonShape(b->size());
  Sequence::CommonShape common;
  for (auto [left, right] : llvm::zip(*a, *b))
    common.push_back(left == right ? left : std::nullopt);
  return common;
}

Sequence::Sequence(DType dtype, ArrayRef<Tensor> items) : type(dtype), items(items) {
  for (Tensor item : items)
    check(item.dtype() == dtype, "a sequence of {0} cannot hold {1}", dtype, item);
}

Sequence Sequence::fromCaller(Packed packed) {
  // In f64, where no sum wraps.
  auto totalOf = [](Tensor sizes) {
    return bindSize(
        convert(sumAll(where(sizes < 0, infinity, convert(sizes, DType::F64))), DType::I64));
  };
  totalOf(packed.shapes);
  require(eq(totalOf(packed.counts), packed.elements.dim(0)),
          "the counts of a sequence do not add up to its {} elements", packed.elements.dim(0));
  require(eq(totalOf(packed.ranks), packed.shapes.dim(0)),
          "the ranks of a sequence do not add up to its {} sizes", packed.shapes.dim(0));
  packed.ranks = withShape(packed.ranks, packed.counts.shape());
  packed.origin = packed.elements;
  return Sequence(packed);
}

Sequence Sequence::presuming(std::optional<int64_t> rank) const {
  Sequence result = *this;
  if (rank && packed && !packed->common)
    result.packed->common.emplace(*rank);
  return result;
}

Sequence Sequence::split(Tensor x, int64_t axis, Tensor sizes, bool keepAxis) {
  // More pieces than this are cheaper to loop over than to write out.
  constexpr int64_t mostKnown = 1024;
  axis = x.axis(axis);
  Dim length = sizes.dim(0);
  if (length.constant().value_or(INT64_MAX) <= mostKnown) {
    Tensors pieces = tenon::split(x, axis, bindAll(sizes));
    if (!keepAxis)
      for (Tensor &piece : pieces)
        piece = squeeze(piece, axis);
    return {x.dtype(), pieces};
  }

  Dims shape = x.shape();
  Dim total = bind(sumAll(sizes));
  require(eq(total, shape[axis]), "the pieces add up to {}, and the axis has {}", total,
          shape[axis]);
  require(ge(bind(reduce(Function::Min, sizes, 0)), 0), "a piece has a negative size");
  Dim outer = product(ArrayRef(shape).take_front(axis));
  Dim inner = product(ArrayRef(shape).drop_front(axis + 1));
  Tensor starts = cumulative(Function::Add, sizes, 0) - sizes;
  Tensor owners = ownersOf(starts, shape[axis]);
  Tensor rows = reshape(x, {outer, shape[axis], inner});

  Packed packed;
  packed.elements = update(full({x.count()}, 0, x.dtype()), rows.shape(), {0, 1, 2},
                           [&](Tensor, Index index) -> Write {
                             Dim item = bind(owners.at(index[1]));
                             Dim start = bind(starts.at(item));
                             Dim row = start * outer + index[0] * bind(sizes.at(item));
                             return {{(row + index[1] - start) * inner + index[2]}, rows.at(index)};
                           });
  packed.counts = sizes * fromDim(outer * inner);
  packed.common = commonShapeOf(x);
  Tensor shapes = broadcastTo(fromDims(shape), {length, x.rank()});
  if (keepAxis) {
    shapes = where(equal(iota(x.rank()), axis), unsqueeze(sizes, 1), shapes);
    (*packed.common)[axis].reset();
  } else {
    shapes = broadcastTo(fromDims(without(shape, axis)), {length, x.rank() - 1});
    packed.common->erase(packed.common->begin() + axis);
  }
  packed.shapes = flatten(shapes);
  packed.ranks = broadcastTo(fromDim(shapes.dim(1)), length);
  return Sequence(packed);
}

Dim Sequence::length() const { return packed ? packed->counts.dim(0) : Dim(items.size()); }

Sequence::Packed Sequence::pack() const {
  if (packed)
    return *packed;
  Packed result;
  Tensors parts{full({Dim(0)}, 0, type)};
  Dims counts;
  Dims shapes;
  Dims ranks;
  for (Tensor item : items) {
    parts.push_back(flatten(item));
    counts.push_back(item.count());
    llvm::append_range(shapes, item.shape());
    ranks.push_back(item.rank());
    result.common = meet(result.common, commonShapeOf(item));
  }
  result.elements = concat(parts, 0);
  result.counts = fromDims(counts);
  result.shapes = fromDims(shapes);
  result.ranks = fromDims(ranks);
  return result;
}

Dim Sequence::locate(Dim position, Dim limit) const {
  const char *message = "the position {} is outside a sequence of {}";
  require(ge(position, -length()), message, position, length());
  require(lt(position, limit), message, position, length());
  return simplify(select(position, position, position + length()));
}

Tensor Sequence::at(Dim position) const {
  position = locate(position, length());
  if (auto index = position.constant();
      index && !packed && *index >= 0 && *index < std::ssize(items))
    return items[*index];
  Packed all = pack();
  Dims shape = shapeAt(all, position);
  Dim start = startOf(all.elements, all.counts, position);
  return reshape(slice(all.elements, 0, start, entryOf(all.counts, position)), shape);
}

Sequence Sequence::inserted(Dim position, Tensor item) const {
  check(item.dtype() == type, "a sequence of {0} cannot hold {1}", type, item);
  position = locate(position, length() + 1);
  if (auto index = position.constant();
      index && !packed && *index >= 0 && *index <= std::ssize(items)) {
    Sequence result = *this;
    result.items.insert(result.items.begin() + *index, item);
    return result;
  }
  Packed all = pack();
  all.common = meet(all.common, commonShapeOf(item));
  auto insert = [&](Tensor &whole, Tensor &sizes, Tensor part) {
    whole = splice(whole, startOf(whole, sizes, position), 0, part);
    sizes = splice(sizes, position, 0, fromDims({part.count()}));
  };
  insert(all.elements, all.counts, flatten(item));
  insert(all.shapes, all.ranks, fromDims(item.shape()));
  return Sequence(all);
}

Sequence Sequence::erased(Dim position) const {
  position = locate(position, length());
  if (auto index = position.constant();
      index && !packed && *index >= 0 && *index < std::ssize(items)) {
    Sequence result = *this;
    result.items.erase(result.items.begin() + *index);
    return result;
  }
  Packed all = pack();
  auto erase = [&](Tensor &whole, Tensor &sizes) {
    whole = splice(whole, startOf(whole, sizes, position), entryOf(sizes, position));
    sizes = splice(sizes, position, 1);
  };
  erase(all.elements, all.counts);
  erase(all.shapes, all.ranks);
  return Sequence(all);
}

Tensor Sequence::joined(int64_t axis, bool isNewAxis) const {
  require(ge(length(), 1), "an empty sequence cannot be joined");
  if (!packed && !items.empty())
    return isNewAxis ? stack(items, axis) : concat(items, axis);

  Packed all = pack();
  Dims shape = shapeAt(all, 0);
  int64_t rank = std::ssize(shape);
  axis = normalizeAxis(axis, rank + isNewAxis);
  require(eq(bind(reduce(Function::Min, equal(all.ranks, rank), 0)), 1),
          "the items of the sequence differ in rank");
  Tensor shapes = reshape(withShape(all.shapes, {length() * rank}), {length(), rank});
  Tensor differs = ~equal(shapes, fromDims(shape));
  if (!isNewAxis)
    differs = differs & ~equal(iota(rank), axis);
  require(eq(bind(sumAll(convert(differs, DType::I64))), 0),
          "the items of the sequence differ in shape; the first is {}", shape);
  if (isNewAxis) {
    shape.insert(shape.begin(), length());
    return moveAxis(reshape(all.elements, shape), 0, axis);
  }

  Tensor sizes = pick(shapes, 1, axis);
  shape[axis] = bindSize(sumAll(sizes));
  require(eq(product(shape), all.elements.dim(0)), "the items do not have the elements of {}",
          shape);
  Dim outer = product(ArrayRef(shape).take_front(axis));
  if (proves(eq(outer, 1)))
    return reshape(all.elements, shape);
  Dim inner = product(ArrayRef(shape).drop_front(axis + 1));
  Tensor starts = cumulative(Function::Add, sizes, 0) - sizes;
  Tensor owners = ownersOf(starts, shape[axis]);
  Tensor rows = generate({outer, shape[axis], inner}, [&](Index index) {
    Dim item = bind(owners.at(index[1]));
    Dim start = bind(starts.at(item));
    Dim row = start * outer + index[0] * bind(sizes.at(item));
    return all.elements.at({(row + index[1] - start) * inner + index[2]});
  });
  return reshape(rows, shape);
}

} // namespace tenon
