/// Ops that join, repeat, pad and reorder whole tensors.

#include "frontend/aten/Promotion.h"
#include "frontend/aten/Rules.h"
#include "frontend/ops/Indexing.h"
#include "frontend/ops/Reductions.h"
#include "frontend/ops/Shapes.h"
#include "frontend/ops/Slicing.h"

namespace tenon::aten {
namespace {

Tensors inCommonType(Tensors parts) {
  check(!parts.empty(), "its list of tensors is empty");
  DType dtype = parts.front().dtype();
  for (Tensor part : parts)
    dtype = promoteTypes(dtype, part.dtype());
  for (Tensor &part : parts)
    part = convert(part, dtype);
  return parts;
}

Tensor concatenate(const Call &call) {
  Tensors parts = inCommonType(call.tensors(0));
  Tensor first = parts.front();
  // An empty vector goes with tensors of any shape.
  llvm::erase_if(parts, [](Tensor part) { return part.rank() == 1 && part.dim(0) == Dim(0); });
  return parts.empty() ? first : concat(parts, call.integer(1, 0));
}

Tensor repeated(Tensor x, ArrayRef<Dim> repeats) {
  int64_t rank = std::max(x.rank(), std::ssize(repeats));
  return tile(alignAt(x, rank - x.rank(), rank), joined(Dims(rank - repeats.size(), 1), repeats));
}

/// Each position of the vector `counts`, as many times as it says.
Tensor repeatedPositions(Tensor counts, const Call &call, size_t sizePosition) {
  check(counts.rank() == 1 && isInteger(counts.dtype()),
        "the repeats must be a vector of integers");
  DType dtype = counts.dtype();
  counts = convert(counts, DType::I64);
  require(ge(bind(reduce(Function::Min, counts, 0)), 0), "the repeats must not be negative");
  Dim total = bindSize(sumAll(counts));
  if (call.has(sizePosition))
    require(eq(total, call.dim(sizePosition)), "the repeats add up to {}, not {}", total,
            call.dim(sizePosition));
  // A position is the number of runs that have ended.
  Tensor ended =
      scatterElements(full(total + 1, 0, DType::I64), cumulative(Function::Add, counts, 0),
                      full(counts.shape(), 1, DType::I64), 0, Combine::Add);
  return convert(cumulative(Function::Add, slice(ended, 0, 0, total), 0), dtype);
}

Tensor repeatElements(const Call &call) {
  Tensor x = call.has(2) ? call[0] : flatten(call[0]);
  int64_t axis = call.integer(2, 0);
  if (call[1].count() == Dim(1))
    return repeatEach(x, axis, call.dim(1));
  return gather(x, repeatedPositions(broadcastTo(call[1], x.dim(axis)), call, 3), axis);
}

Tensor rolled(Tensor x, int64_t axis, Dim shift) {
  Dim size = x.dim(axis);
  Dim moved = simplify(mod(shift, max(size, 1)));
  return generate(x.shape(), [&](Index index) {
    Dim source = index[axis] - moved;
    return x.at(replaced(index, axis, select(source, source, source + size)));
  });
}

Tensor roll(const Call &call) {
  Dims shifts = call.dims(1);
  Sizes axes = call.integers(2);
  check(shifts.size() == std::max<size_t>(axes.size(), 1), "it needs one shift for each axis");
  Tensor x = call[0];
  if (axes.empty())
    return reshape(rolled(flatten(x), 0, shifts[0]), x.shape());
  for (auto [axis, shift] : llvm::zip(axes, shifts))
    x = rolled(x, x.axis(axis), shift);
  return x;
}

Tensor flipped(const Call &call) {
  Tensor x = call[0];
  if (x.rank() > 0)
    for (int64_t axis : normalizeAxes(call.integers(1), x.rank()))
      x = flip(x, axis);
  return x;
}

/// The amounts come in pairs, from the last axis on.
Tensor padded(const Call &call, StringRef mode, size_t valuePosition = 2) {
  Tensor x = call[0];
  Dims amounts = call.dims(1);
  check(amounts.size() % 2 == 0 && std::ssize(amounts) <= 2 * x.rank(),
        "it needs two amounts for each of at most {0} axes", x.rank());
  Dims low(x.rank(), 0);
  Dims high(x.rank(), 0);
  for (size_t pair : llvm::seq(amounts.size() / 2)) {
    low[x.rank() - 1 - pair] = amounts[2 * pair];
    high[x.rank() - 1 - pair] = amounts[2 * pair + 1];
  }
  if (mode == "constant")
    return pad(x, low, high, call.scalar(valuePosition, x.dtype(), 0));
  if (mode == "circular")
    return extend(x, low, high, Border::Wrap);
  check(mode == "reflect" || mode == "replicate", "there is no padding mode '{0}'", mode);
  // Unlike ONNX, PyTorch pads first and crops then.
  Dims none(x.rank(), 0);
  Dims before = none, after = none;
  for (int64_t axis : llvm::seq(x.rank())) {
    before[axis] = simplify(max(low[axis], 0));
    after[axis] = simplify(max(high[axis], 0));
    if (Dim most = max(before[axis], after[axis]); mode == "reflect" && most != Dim(0))
      require(lt(most, max(x.dim(axis), 1)), "an axis of {} cannot be reflected by {}", x.dim(axis),
              most);
    low[axis] = low[axis] - before[axis];
    high[axis] = high[axis] - after[axis];
  }
  return pad(extend(x, before, after, mode == "reflect" ? Border::Reflect : Border::Edge), low,
             high, scalar(0, x.dtype()));
}

Tensor triangle(const Call &call, bool isLower) {
  Tensor x = call[0];
  checkLeastRank(x, 2);
  Tensor diagonals = iota(x.dim(-1)) - unsqueeze(iota(x.dim(-2)), 1);
  Tensor limit = fromDim(call.dim(1, 0));
  return where(isLower ? diagonals <= limit : diagonals >= limit, x, 0);
}

Tensor embedDiagonal(const Call &call) {
  Tensor x = call[0];
  Dim offset = call.dim(1, 0);
  Dim side = simplify(x.dim(-1) + max(offset, -offset));
  Tensor zeros = full(joined(without(x.shape(), x.rank() - 1), {side, side}), 0, x.dtype());
  Value last = Value::ofDims({-2, -1});
  Value matrices = apply("aten.diagonal_scatter", {zeros, x, Value::ofInteger(offset),
                                                   last.list().items[0], last.list().items[1]});
  return apply("aten.movedim.intlist",
               {matrices, last, Value::ofDims({call.dim(2, -2), call.dim(3, -1)})})
      .tensor();
}

Tensor shuffleChannels(const Call &call) {
  checkLeastRank(call[0], 3);
  Dim each = divideEvenly(call[0].dim(1), call.dim(1), "the number of channels");
  return mergeAxes(moveAxis(splitAxis(call[0], 1, {call.dim(1), each}), 1, 2), 1, 3);
}

Tensor shufflePixels(const Call &call, bool spreads) {
  Tensor x = call[0];
  checkLeastRank(x, 3);
  Dim factor = call.integer(1);
  int64_t first = x.rank() - 3;
  Axes order = axisRange(0, first);
  for (int64_t axis : spreads ? Axes{0, 3, 1, 4, 2} : Axes{0, 2, 4, 1, 3})
    order.push_back(first + axis);
  require(ge(factor, 1), "the factor must be positive");
  if (spreads) {
    Dim channels = divideEvenly(x.dim(first), factor * factor, "the number of channels");
    x = transpose(splitAxis(x, first, {channels, factor, factor}), order);
    return mergeAxes(mergeAxes(x, first + 3, first + 5), first + 1, first + 3);
  }
  x = splitAxis(x, -1, {divideEvenly(x.dim(-1), factor, "the width"), factor});
  x = splitAxis(x, -3, {divideEvenly(x.dim(-3), factor, "the height"), factor});
  return mergeAxes(transpose(x, order), first, first + 3);
}

/// By other rules, so that it takes complex tensors too.
Values differences(const Call &call) {
  int64_t order = call.integer(1, 1);
  constexpr int64_t highestOrder = 1 << 12;
  check(order >= 0 && order <= highestOrder, "its order must be from 0 to {0}", highestOrder);
  Value axis = Value::ofInteger(call.integer(2, -1));
  // With an order of 0, PyTorch adds nothing.
  Values parts;
  for (size_t position : {3, 0, 4})
    if (position == 0 || (order > 0 && call.has(position)))
      parts.push_back(call.value(position));
  Value x = apply("aten.cat", {Value::ofList(parts), axis});
  bool isBool = x.isTensor() && x.dtype() == DType::Bool;
  for (; order > 0; --order)
    x = apply(isBool ? "aten.logical_xor" : "aten.sub.Tensor",
              {apply("aten.slice.Tensor", {x, axis, Value::ofInteger(1)}),
               apply("aten.slice.Tensor", {x, axis, Value(), Value::ofInteger(-1)})});
  return x;
}

} // namespace

void addJoiningRules(Rules &rules) {
  rules.add("cat concat concatenate", concatenate);
  rules.add("stack", [](const Call &call) {
    return stack(inCommonType(call.tensors(0)), call.integer(1, 0));
  });
  rules.add("repeat tile", Strides::Contiguous,
            [](const Call &call) { return repeated(call[0], call.dims(1)); });
  rules.add("repeat_interleave.self_int repeat_interleave.self_Tensor", repeatElements);
  rules.add("repeat_interleave.Tensor",
            [](const Call &call) { return repeatedPositions(call[0], call, 1); });
  rules.addOnComplex("diff", differences);
  rules.add("roll", roll);
  rules.add("flip", Strides::Following, flipped);
  rules.add("tril", [](const Call &call) { return triangle(call, true); });
  rules.add("triu", [](const Call &call) { return triangle(call, false); });
  rules.add("diag_embed", Strides::Unknown, embedDiagonal);
  rules.add("channel_shuffle", shuffleChannels);
  rules.add("pixel_shuffle", [](const Call &call) { return shufflePixels(call, true); });
  rules.add("pixel_unshuffle", [](const Call &call) { return shufflePixels(call, false); });

  rules.add("pad", [](const Call &call) { return padded(call, call.text(2, "constant"), 3); });
  rules.add("constant_pad_nd", [](const Call &call) { return padded(call, "constant"); });
  rules.add("reflection_pad1d reflection_pad2d reflection_pad3d",
            [](const Call &call) { return padded(call, "reflect"); });
  rules.add("replication_pad1d replication_pad2d replication_pad3d",
            [](const Call &call) { return padded(call, "replicate"); });
}

} // namespace tenon::aten
