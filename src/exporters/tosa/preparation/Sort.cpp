/// TOSA has no sort. A short row compares all its pairs, and a long one selects its keys in turn.

#include "dim/Joined.h"
#include "exporters/tosa/preparation/Expansions.h"

namespace tenon::tosa {
namespace {

using enum Function;

constexpr int64_t longestComparedRow = 1024;
/// A selection of up to this many keys needs no loop.
constexpr int64_t mostUnrolled = 8;

Tensor byComparing(Tensor keys, Dim count) {
  Tensor places = iota(keys.dim(-1));
  Tensor own = unsqueeze(keys, -1), other = unsqueeze(keys, -2);
  Tensor precedes = where(places < unsqueeze(places, 1), other <= own, other < own);
  Tensor ranks = reduce(Add, convert(precedes, DType::I32), -1);
  Tensor isAt = equal(ranks, convert(iota(count), DType::I32));
  return squeeze(reduce(Max, where(isAt, unsqueeze(places, 1), 0), -2), -2);
}

/// The place of the first of the smallest keys that are not `taken`, which then has it too.
Tensor takeSmallest(Tensor keys, Tensor largest, Tensor &taken) {
  Tensor places = iota(keys.dim(-1));
  Tensor smallest = reduce(Min, where(taken, largest, keys), -1);
  Tensor place =
      reduce(Min, where(~taken & equal(keys, smallest), places, fromDim(keys.dim(-1) - 1)), -1);
  taken = taken | equal(places, place);
  return place;
}

} // namespace

Tensor sortedOrder(Tensor keys, Dim count) {
  bool isFew = count.constant().value_or(INT64_MAX) <= mostUnrolled;
  if (!isFew && keys.dim(-1).constant().value_or(INT64_MAX) <= longestComparedRow)
    return byComparing(keys, count);
  Tensor largest = reduce(Max, keys, -1);
  Tensor taken = full(keys.shape(), 0, DType::Bool);
  if (isFew) {
    Tensors places;
    while (std::ssize(places) < count.offset())
      places.push_back(takeSmallest(keys, largest, taken));
    return concat(places, -1);
  }
  auto step = [&](ArrayRef<Tensor> state) -> Tensors {
    Tensor next = state[1] + 1, gone = state[2];
    Tensor place = convert(takeSmallest(keys, largest, gone), DType::I32);
    return {next < fromDim(count), next, gone,
            where(equal(iota(count), state[1]), place, state[3])};
  };
  Tensor order = full(joined(ArrayRef(keys.shape()).drop_back(), count), 0, DType::I32);
  return convert(whileLoop({holds(gt(count, 0)), fromDim(0), taken, order}, step)[3], DType::I64);
}

} // namespace tenon::tosa
