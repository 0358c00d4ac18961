#include "frontend/ops/Control.h"

#include "frontend/ops/Shapes.h"
#include "frontend/scopes/Scopes.h"

namespace tenon {
namespace {

/// Each set of axes is compiled, so their number is limited: this is all sets for rank 9.
constexpr size_t mostAxisSets = 126;

Values packAll(ArrayRef<Value> values) {
  Values packed = values;
  for (Value &value : packed)
    if (value.sequence)
      value.sequence = std::make_shared<Sequence>(value.sequence->pack());
  return packed;
}

/// The tensors that hold `values`, laid out as those of `like` are.
Tensors tensorsIn(ArrayRef<Value> values, ArrayRef<Value> like) {
  check(values.size() == like.size(), "its paths give {0} and {1} values", like.size(),
        values.size());
  Tensors tensors;
  for (auto [value, model] : llvm::zip(values, like)) {
    check(value && !value.sequence == !model.sequence && !value.shape == !model.shape &&
              (model.isPresent || !value.isPresent),
          "one path gives {0}, and another {1}", model, value);
    tensors.append(value.sequence ? value.sequence->pack().tensors() : Tensors{value.tensor});
    if (model.shape)
      tensors.push_back(value.shape);
    if (model.isPresent)
      tensors.push_back(value.isPresent ? value.isPresent : holds({}));
  }
  return tensors;
}

/// Undoes `tensorsIn`. `describe` fills in what is known of the items of each sequence.
Values valuesIn(ArrayRef<Tensor> tensors, ArrayRef<Value> like,
                function_ref<void(size_t, Sequence::Packed &)> describe) {
  Values values;
  for (auto [position, model] : llvm::enumerate(like)) {
    if (model.sequence) {
      auto packed = Sequence::Packed::takeFrom(tensors);
      packed.ranks = withShape(packed.ranks, packed.counts.shape());
      describe(position, packed);
      values.push_back(Sequence(packed));
    } else {
      values.push_back(tensors.consume_front());
    }
    if (model.shape)
      values.back().shape = tensors.consume_front();
    if (model.isPresent)
      values.back().isPresent = tensors.consume_front();
  }
  return values;
}

/// What holds of a sequence that is `a` or `b`. Their dims are kept only if they are `reliable`.
void describeEither(Sequence::Packed &result, const Sequence::Packed &a, const Sequence::Packed &b,
                    bool reliable) {
  result.origin = a.origin;
  result.common = meet(a.common, b.common);
  if (result.common)
    for (std::optional<Dim> &dim : *result.common)
      if (dim && !(reliable && isVisible(*dim)))
        dim.reset();
}

/// Binds each axis, requires that they are in range and distinct, and counts them from the start.
Dims bindAxes(Tensor axes, int64_t rank) {
  Dims bound;
  for (Dim axis : bindAll(axes)) {
    for (Condition inside : {ge(axis, -rank), lt(axis, rank)})
      require(inside, "the axis {} is out of range for rank {}", axis, rank);
    axis = simplify(select(axis, axis, axis + rank));
    for (Dim earlier : bound)
      require(ne(axis, earlier), "the axis {} is named twice", axis);
    bound.push_back(axis);
  }
  return bound;
}

void addAxisSets(Axes &chosen, size_t count, int64_t rank, SmallVector<Axes> &sets) {
  if (chosen.size() == count) {
    check(sets.size() < mostAxisSets, "its axes can be too many sets; make them constant");
    sets.push_back(chosen);
    return;
  }
  int64_t last = rank - static_cast<int64_t>(count - chosen.size());
  for (int64_t axis = chosen.empty() ? 0 : chosen.back() + 1; axis <= last; ++axis) {
    chosen.push_back(axis);
    addAxisSets(chosen, count, rank, sets);
    chosen.pop_back();
  }
}

Tensor chooseSet(ArrayRef<Axes> sets, ArrayRef<Tensor> matches,
                 function_ref<Tensor(ArrayRef<int64_t>)> build) {
  if (sets.size() == 1)
    return build(sets.front());
  return ifElse(
      matches.front(), [&] { return Tensors{build(sets.front())}; },
      [&] { return Tensors{chooseSet(sets.drop_front(), matches.drop_front(), build)}; })[0];
}

} // namespace

std::optional<bool> decide(Tensor condition) {
  check(condition.dtype() == DType::Bool, "a condition must be bool, not {0}", condition.dtype());
  std::optional<Dims> truth = reshape(condition, {}).carried();
  Proof proof = truth ? prove(ge(truth->front(), 1)) : Proof::Unknown;
  return proof == Proof::Unknown ? std::nullopt : std::optional(proof == Proof::Yes);
}

Values branch(Tensor condition, function_ref<Values()> then, function_ref<Values()> otherwise) {
  if (std::optional<bool> truth = decide(condition))
    return *truth ? then() : otherwise();
  Values first;
  Values second;
  Tensors results = ifElse(
      condition,
      [&] {
        first = packAll(then());
        return tensorsIn(first, first);
      },
      [&] {
        second = packAll(otherwise());
        return tensorsIn(second, first);
      });
  return valuesIn(results, first, [&](size_t position, Sequence::Packed &packed) {
    Sequence::Packed a = first[position].sequence->pack();
    Sequence::Packed b = second[position].sequence->pack();
    describeEither(packed, a, b, a.origin == b.origin);
  });
}

Values repeat(ArrayRef<Value> initial, function_ref<Values(ArrayRef<Value>)> body) {
  Values first = packAll(initial);
  Values arguments;
  Values next;
  Tensors results = whileLoop(tensorsIn(first, first), [&](ArrayRef<Tensor> tensors) {
    arguments = valuesIn(tensors, first, [&](size_t position, Sequence::Packed &packed) {
      packed.common = first[position].sequence->pack().common;
      packed.origin = packed.elements;
    });
    next = packAll(body(arguments));
    return tensorsIn(next, first);
  });
  return valuesIn(results, first, [&](size_t position, Sequence::Packed &packed) {
    Sequence::Packed last = next[position].sequence->pack();
    describeEither(packed, first[position].sequence->pack(), last,
                   !last.origin || last.origin == arguments[position].sequence->pack().origin);
  });
}

Tensor withAxes(Tensor axes, int64_t rank, function_ref<Tensor(ArrayRef<int64_t>)> build) {
  if (std::optional<Sizes> known = constantIntegers(axes)) {
    Axes sorted = normalizeAxes(*known, rank);
    llvm::sort(sorted);
    return build(sorted);
  }
  Dims bound = bindAxes(axes, rank);
  check(std::ssize(bound) <= rank, "it has {0} axes for rank {1}", bound.size(), rank);
  Axes chosen;
  SmallVector<Axes> sets;
  addAxisSets(chosen, bound.size(), rank, sets);

  // As tensors, so that the branches learn nothing that they would only have to carry along.
  Tensor given = flatten(convert(axes, DType::I64));
  given = generate(given.shape(), [&](Index index) {
    Tensor axis = given.at(index);
    return where(axis < 0, axis + rank, axis);
  });
  Tensors matches;
  for (const Axes &set : sets) {
    Tensor isNamed = reduce(Function::Max, equal(unsqueeze(integerVector(set), 1), given), 1);
    matches.push_back(reduce(Function::Min, isNamed, 0));
  }
  return chooseSet(sets, matches, build);
}

Dims spreadOverAxes(ArrayRef<Dim> values, Tensor axes, ArrayRef<Dim> others) {
  int64_t rank = std::ssize(others);
  std::optional<Sizes> known = axes ? constantIntegers(axes) : axisRange(0, std::ssize(values));
  Dims bound = known ? dimsOf(normalizeAxes(*known, rank)) : bindAxes(axes, rank);
  check(bound.size() == values.size(), "it has {0} values for {1} axes", values.size(),
        bound.size());
  Dims result(others);
  if (known) {
    for (auto [axis, value] : llvm::zip(bound, values))
      result[axis.offset()] = value;
    return result;
  }
  Tensor table = fromDims(joined(others, values));
  Tensor targets = fromDims(bound);
  return bindAll(
      update(slice(table, 0, 0, rank), targets.shape(), {}, [&](Tensor, Index entry) -> Write {
        return {{bind(targets.at(entry))}, table.at(entry[0] + rank)};
      }));
}

} // namespace tenon
