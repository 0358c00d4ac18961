/// Gathers and scatters along one axis.

#include "frontend/aten/Pointwise.h"
#include "frontend/ops/Arithmetic.h"
#include "frontend/ops/Indexing.h"
#include "frontend/ops/Shapes.h"
#include "frontend/ops/Slicing.h"

namespace tenon::aten {
namespace {

/// Unlike `x[indices]`, these ops do not count a negative index from the end.
Tensor indicesAt(const Call &call, size_t position) {
  Tensor indices = call[position];
  if (indices.count() == Dim(0))
    return convert(indices, DType::I64);
  check(isInteger(indices.dtype()), "indices must be integers, not {0}", indices.dtype());
  Dim least = bind(reduce(Function::Min, indices, axisRange(0, indices.rank())));
  require(ge(least, 0), "index {} is out of range: it must not be negative", least);
  return indices;
}

/// A scalar counts as a vector of one element.
Tensor withAxis(Tensor x) { return x.rank() == 0 ? flatten(x) : x; }

Tensor selectSlices(const Call &call) {
  check(call[2].rank() <= 1, "the indices must be a vector");
  Tensor picked = gather(withAxis(call[0]), withAxis(indicesAt(call, 2)), call.axis(1));
  return call[0].rank() == 0 ? reshape(picked, {}) : picked;
}

Tensor gatherAlong(const Call &call) {
  Tensor indices = indicesAt(call, 2);
  if (indices.count() == Dim(0))
    return full(indices.shape(), 0, call[0].dtype());
  return reshape(gatherElements(withAxis(call[0]), withAxis(indices), call.axis(1)),
                 indices.shape());
}

Combine combineNamed(StringRef name) {
  constexpr std::pair<StringRef, Combine> names[] = {
      {"add", Combine::Add},       {"sum", Combine::Add},  {"multiply", Combine::Multiply},
      {"prod", Combine::Multiply}, {"amin", Combine::Min}, {"amax", Combine::Max},
      {"mean", Combine::Mean}};
  for (auto [spelling, combine] : names)
    if (name == spelling)
      return combine;
  fail("there is no reduction '{0}'", name);
}

/// Without `includesSelf`, an element that is written to first forgets its own value.
Tensor scatter(Tensor x, Tensor indices, Tensor updates, int64_t axis, Combine combine,
               bool includesSelf) {
  auto onto = [&](Tensor start, Tensor terms, Combine how) {
    return scatterElements(start, indices, terms, axis, how);
  };
  // PyTorch adds up integers in their own type, even for a mean.
  if (includesSelf && (combine != Combine::Mean || isFloat(x.dtype())))
    return onto(x, updates, combine);
  Function function = combine == Combine::Multiply ? Function::Mul
                      : combine == Combine::Min    ? Function::Min
                      : combine == Combine::Max    ? Function::Max
                                                   : Function::Add;
  Tensor neutral = broadcastTo(constant(identityOf(function, x.dtype())), updates.shape());
  Tensor cleared = includesSelf ? x : onto(x, neutral, Combine::Replace);
  if (combine != Combine::Mean)
    return onto(cleared, updates, combine);
  Tensor totals = onto(cleared, updates, Combine::Add);
  Tensor counts = maximum(onto(full(x.shape(), includesSelf, x.dtype()),
                               full(updates.shape(), 1, x.dtype()), Combine::Add),
                          1);
  return isFloat(x.dtype()) ? totals / counts : floorQuotient(totals, counts);
}

Tensor scatterAlong(const Call &call, Combine combine, bool includesSelf = true) {
  Tensor x = withAxis(call[0]);
  Tensor indices = withAxis(indicesAt(call, 2));
  if (indices.count() == Dim(0))
    return call[0];
  Tensor updates = call.value(3).isNumber()
                       ? broadcastTo(call.scalar(3, x.dtype()), indices.shape())
                       : withAxis(call[3]);
  check(updates.rank() == indices.rank(), "the source must have the rank of the indices");
  // The source may be larger than the indices.
  for (int64_t axis : llvm::seq(updates.rank())) {
    require(le(indices.dim(axis), updates.dim(axis)), "indices of {} reach beyond a source of {}",
            indices.shape(), updates.shape());
    updates = slice(updates, axis, 0, indices.dim(axis));
  }
  return reshape(scatter(x, indices, updates, call.axis(1), combine, includesSelf),
                 call[0].shape());
}

/// Writes whole slices of `source`, which is one value for all or has a slice for each index.
Tensor scatterWhole(const Call &call, Tensor indices, Tensor source, Combine combine,
                    bool includesSelf = true) {
  Tensor x = withAxis(call[0]);
  int64_t axis = call.axis(1);
  check(indices.rank() <= 1, "the indices must be a vector");
  Dims shape = replaced(x.shape(), axis, indices.count());
  source = source.rank() == 0 ? broadcastTo(source, shape) : withShape(source, shape);
  indices = broadcastTo(alignAt(flatten(indices), axis, x.rank()), shape);
  return reshape(scatter(x, indices, source, axis, combine, includesSelf), call[0].shape());
}

/// The bags, each index's bag, the bags' sizes, and the rows that have the largest values. As on a
/// CPU, the last three are empty or zero where the mode needs none. `padding` is the row that is
/// left out, or -1.
Values embeddingBags(const Call &call, Dim padding, bool isForwardOnly) {
  enum : uint8_t { Sum, Mean, Max };
  int64_t mode = call.integer(4, Sum);
  check(mode >= Sum && mode <= Max, "there is no mode {0}", mode);
  Tensor table = call.ranked(0, 2);
  Tensor indices = convert(flatten(indicesAt(call, 1)), DType::I64);
  Tensor offsets = convert(call.ranked(2, 1), DType::I64);
  Dim count = offsets.dim(0) - (call.flag(7) ? 1 : 0);

  // Row 0 takes the indices in no bag, and so does the one after the last bag.
  Tensor bags = apply("aten.searchsorted.Tensor",
                      {offsets, iota(indices.dim(0)), Value::ofBool(0), Value::ofBool(1)})
                    .tensor();
  Tensor places = unsqueeze(where(equal(indices, fromDim(padding)), 0, bags), 1);
  auto collected = [&](Tensor rows, double start, Combine combine) {
    Tensor totals = full({count + 2, rows.dim(1)}, start, rows.dtype());
    return scatterSlices(totals, places, rows, combine);
  };
  auto ofBags = [&](Tensor totals) { return slice(totals, 0, 1, count); };
  auto likeIndices = [&](Tensor x) { return convert(x, call[1].dtype()); };

  Tensor rows = widen(gather(table, indices, 0));
  if (call.has(6))
    rows = rows * widen(reshape(call[6], places.shape()));
  if (mode == Sum) {
    bool needsBags = table.dtype() == DType::F64 || padding != Dim(-1);
    Tensor zeros = likeIndices(full(isForwardOnly ? offsets.dim(0) : count, 0, DType::I64));
    return {convert(ofBags(collected(rows, 0, Combine::Add)), table.dtype()),
            likeIndices(needsBags ? bags - 1 : iota(0)), zeros, zeros};
  }

  Tensor sizes = ofBags(collected(full(places.shape(), 1, DType::I64), 0, Combine::Add));
  Tensor result;
  Tensor sources = flatten(sizes);
  if (mode == Mean) {
    result = ofBags(collected(rows, 0, Combine::Add)) / convert(maximum(sizes, 1), rows.dtype());
  } else {
    // PyTorch starts from a bag's first row, and no NaN is larger than what it has.
    Tensor order = unsqueeze(iota(indices.dim(0)), 1);
    Tensor starts = gather(collected(order, largestSize, Combine::Min), flatten(places), 0);
    rows = where(isNaN(rows) & (order > starts), -infinity, rows);
    Tensor largest = collected(rows, -infinity, Combine::Max);
    result = where(sizes > 0, ofBags(largest), 0);
    Tensor wins = equal(rows, gather(largest, flatten(places), 0)) | isNaN(rows);
    Tensor positions = where(wins, order, largestSize);
    Tensor firsts = ofBags(collected(positions, largestSize, Combine::Min));
    sources = gather(padAxis(indices, 0, 0, 1), minimum(firsts, fromDim(indices.dim(0))), 0);
  }
  return {convert(result, table.dtype()), likeIndices(bags - 1), likeIndices(flatten(sizes)),
          likeIndices(sources)};
}

/// Here a negative padding row counts from the end.
Values publicEmbeddingBags(const Call &call) {
  Dim padding = call.has(8) ? checkedIndex(fromDim(call.dim(8)), call[0].dim(0)) : -1;
  return embeddingBags(call, padding, /*isForwardOnly=*/true);
}

Tensor oneHot(const Call &call) {
  Tensor classes = indicesAt(call, 0);
  Dim largest = bind(maximum(reduce(Function::Max, classes, axisRange(0, classes.rank())), -1));
  Dim count = call.dim(1, -1) == Dim(-1) ? largest + 1 : call.dim(1);
  require(lt(largest, count), "the class {} is not among {} classes", largest, count);
  return convert(equal(unsqueeze(convert(classes, DType::I64), -1), iota(count)), DType::I64);
}

} // namespace

void addGatherRules(Rules &rules) {
  using enum Combine;
  rules.add("embedding", Strides::Contiguous,
            [](const Call &call) { return gather(call.ranked(0, 2), indicesAt(call, 1), 0); });
  rules.add("embedding_bag embedding_bag.padding_idx", Strides::Contiguous, publicEmbeddingBags);
  for (bool isForwardOnly : {false, true})
    rules.add(
        isForwardOnly ? "_embedding_bag_forward_only" : "_embedding_bag", Strides::Contiguous,
        [=](const Call &call) { return embeddingBags(call, call.dim(8, -1), isForwardOnly); });
  rules.add("index_select", Strides::Contiguous, selectSlices);
  rules.add("gather", Strides::Contiguous, gatherAlong);
  rules.add("one_hot", oneHot);

  rules.add("scatter.src scatter.value",
            [](const Call &call) { return scatterAlong(call, Replace); });
  rules.add("scatter_add", [](const Call &call) { return scatterAlong(call, Add); });
  rules.add("scatter.reduce scatter.value_reduce scatter_reduce.two", [](const Call &call) {
    return scatterAlong(call, combineNamed(call.text(4)), call.flag(5, true));
  });

  rules.add("index_copy", [](const Call &call) {
    return scatterWhole(call, indicesAt(call, 2), call[3], Replace);
  });
  rules.add("index_fill.int_Scalar index_fill.int_Tensor", [](const Call &call) {
    return scatterWhole(call, call[2], call.scalar(3, call[0].dtype()), Replace);
  });
  rules.add("index_add", [](const Call &call) {
    return scatterWhole(call, indicesAt(call, 2), timesArgument(call[3], call, 4), Add);
  });
  rules.add("index_reduce", [](const Call &call) {
    return scatterWhole(call, indicesAt(call, 2), call[3], combineNamed(call.text(4)),
                        call.flag(5, true));
  });
}

} // namespace tenon::aten
