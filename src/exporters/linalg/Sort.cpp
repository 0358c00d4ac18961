/// No upstream dialect sorts. This is a merge sort in which each element of a pass finds its own
/// source by a binary search, so that a pass is one parallel `linalg.generic`.

#include "exporters/linalg/Lowering.h"

namespace tenon::linalg {
namespace {

/// The place that `place` takes its element from, when sorted runs of `width` are merged in pairs.
Value mergedFrom(Code &code, Value place, Value width, Value length,
                 function_ref<Value(Value)> keyAt) {
  auto add = [&](Value a, Value b) { return code.arith("addi", {a, b}); };
  auto sub = [&](Value a, Value b) { return code.arith("subi", {a, b}); };
  auto min = [&](Value a, Value b) { return code.arith("minsi", {a, b}); };
  Value one = code.index(1);
  Value rank = code.arith("remui", {place, add(width, width)});
  Value first = sub(place, rank);
  Value second = min(add(first, width), length);
  Value end = min(add(second, width), length);
  // Equal keys come from the first run, which keeps the sort stable.
  auto precedes = [&](Value a, Value b) {
    Value key = keyAt(a);
    return code.compare(Test::AtMost, key, keyAt(b));
  };

  // The earlier elements of the result are the first run up to `a`, and the second up to `sum - a`.
  Value sum = add(second, place);
  Value low = code.arith("maxsi", {first, sub(sum, end)});
  Value a = code.search(low, min(place, second),
                        [&](Value middle) { return precedes(middle, sub(sum, add(middle, one))); });
  Value b = sub(sum, a);
  Value last = sub(length, one);
  Value clamped = min(a, last);
  Value wins = precedes(clamped, min(b, last));
  wins = code.arith("andi", {wins, code.compare(Test::Less, a, second)});
  return code.select(code.arith("ori", {wins, code.compare(Test::AtMost, end, b)}), a, b);
}

} // namespace

Value Lowering::sortedOrder(Value keys, ArrayRef<Dim> shape) {
  Type type = types.element(DType::I64);
  Value length = dims(shape.back());
  auto widthAt = [&](Value pass) { return code.arith("shli", {code.index(1), pass}); };
  auto merge = [&](ValueRange now) {
    Value width = widthAt(now[0]);
    Value isFirst = code.compare(Test::Equal, now[0], code.index(0));
    return Values{tensors.pointwise(shape, type, {}, [&](ValueRange) {
      Values index = tensors.position(shape.size());
      auto at = [&](Value tensor, Value place) {
        Values moved = index;
        moved.back() = place;
        return tensors.extract(tensor, moved);
      };
      auto orderAt = [&](Value place) {
        return code.select(isFirst, place, code.toIndex(at(now[1], place)));
      };
      Value source = mergedFrom(code, index.back(), width, length,
                                [&](Value place) { return at(keys, orderAt(place)); });
      return code.arith("index_cast", orderAt(source), type);
    })};
  };

  // IREE 3.14 carries a tensor of dynamic size only through a counted loop, and may take the wrong
  // memory for its first value. So the passes are counted first, and the first ignores that value.
  auto isTooFew = [&](ValueRange now) { return code.compare(Test::Less, widthAt(now[0]), length); };
  auto oneMore = [&](ValueRange now) {
    return Values{code.arith("addi", {now[0], code.index(1)})};
  };
  std::optional<int64_t> known = shape.back().constant();
  Value passes = known ? code.index(llvm::Log2_64_Ceil(std::max<int64_t>(*known, 2)))
                       : code.repeatWhile(code.index(1), isTooFew, oneMore).front();
  return code.loop(passes, tensors.filled(shape, code.zero(type)), merge).front();
}

void Lowering::lower(ArgsortOp op) {
  ArrayRef<Dim> shape = shapeOf(op.getKeys());
  Value order = sortedOrder(whole(op.getKeys()), shape);
  define(op,
         shapeOf(op) == shape ? order : tensors.slice(order, Dims(shape.size(), 0), shapeOf(op)));
}

} // namespace tenon::linalg
