/// `tn.update`. Linalg has no scatter, and a loop of single writes is no use to a GPU, so each
/// element of the result looks up the writes that reach it.

#include "exporters/linalg/Lowering.h"

namespace tenon::linalg {

void Lowering::defineIndex(ArrayRef<Dim> symbols, ArrayRef<Dim> shape, Value address) {
  for (auto [symbol, entry] : llvm::zip_equal(symbols, tensors.indexAt(address, shape)))
    dims.define(symbol, entry);
}

bool Lowering::lowerPart(Scatter &scatter, bool isLate) {
  return llvm::all_of(scatter.write->getBlock()->without_terminator(), [&](mlir::Operation &op) {
    return scatter.late.contains(&op) != isLate ||
           lowerOps({op.getIterator(), std::next(op.getIterator())});
  });
}

Value Lowering::writtenValue(Scatter &scatter, ValueRange steps, Value old) {
  for (auto [pin, step] : llvm::zip_equal(scatter.pins, steps))
    if (pin)
      dims.define(pin->symbol, step);
  for (LoadOp read : scatter.reads) {
    supplied.insert(read);
    define(read, old);
  }
  return lowerPart(scatter, true) ? element(scatter.write.getValue()) : old;
}

/// With every axis of the steps pinned, they write one block of the target.
Value Lowering::insertBlock(Scatter &scatter) {
  Value target = whole(scatter.op.getTarget());
  defineIndex(scatter.freeSymbols, scatter.freeExtents, code.index(0));
  if (!lowerPart(scatter, false))
    return target;
  Dims starts, shape;
  for (auto [pin, entry] : llvm::zip_equal(scatter.pins, scatter.write.getIndex())) {
    starts.push_back(pin ? pin->start : entry);
    shape.push_back(pin ? pin->extent : 1);
  }
  View old{tensors.slice(target, starts, shape), firstAxes(shape.size())};
  if (scatter.reads.empty())
    old.source = code.zero(elementOf(target));
  Value block = tensors.pointwise(shape, elementOf(target), old, [&](ValueRange elements) {
    return writtenValue(scatter, tensors.position(shape.size()), elements[0]);
  });
  return tensors.insertSlice(block, target, starts, shape);
}

/// Sorts the free steps by the place that they write. Each place then has a run of them, in their
/// first order.
Value Lowering::gatherWrites(Scatter &scatter) {
  UpdateOp op = scatter.op;
  ArrayRef<Dim> shape = shapeOf(op);
  Type word = types.element(DType::I64);
  auto add = [&](Value a, Value b) { return code.arith("addi", {a, b}); };
  auto placeOf = [&](function_ref<Value(size_t)> entry) {
    Value place = code.index(0);
    for (auto [axis, pin] : llvm::enumerate(scatter.pins))
      if (!pin)
        place = add(entry(axis), code.arith("muli", {dims(shape[axis]), place}));
    return place;
  };
  Dim placeCount = 1;
  for (auto [size, pin] : llvm::zip_equal(shape, scatter.pins))
    placeCount = placeCount * (pin ? 1 : size);
  Dim stepCount = product(scatter.freeExtents);
  auto enter = [&](Value step) {
    defineIndex(scatter.freeSymbols, scatter.freeExtents, step);
    return lowerPart(scatter, false);
  };

  Value places = tensors.pointwise(stepCount, word, {}, [&](ValueRange) {
    if (!enter(tensors.position(1)[0]))
      return code.zero(word);
    Value place = placeOf([&](size_t axis) { return dims(scatter.write.getIndex()[axis]); });
    return code.arith("index_cast", place, word);
  });
  Value order = sortedOrder(places, stepCount);
  auto at = [&](Value tensor, Value index) { return code.toIndex(tensors.extract(tensor, index)); };
  Value runs = tensors.pointwise(placeCount + 1, word, {}, [&](ValueRange) {
    Value place = tensors.position(1)[0];
    Value first = code.search(code.index(0), dims(stepCount), [&](Value rank) {
      return code.compare(Test::Less, at(places, at(order, rank)), place);
    });
    return code.arith("index_cast", first, word);
  });

  return tensors.pointwise(shape, elementType(op), viewOf(op.getTarget()), [&](ValueRange old) {
    Values steps = tensors.position(shape.size());
    Value place = placeOf([&](size_t axis) { return steps[axis]; });
    Value first = at(runs, place);
    Value end = at(runs, add(place, code.index(1)));
    for (auto [pin, size, step] : llvm::zip_equal(scatter.pins, shape, steps))
      if (pin && (pin->start != 0 || pin->extent != size)) {
        step = code.arith("subi", {step, dims(pin->start)});
        end = code.select(code.compare(Test::UnsignedLess, step, dims(pin->extent)), end, first);
      }
    auto write = [&](ValueRange now) {
      bool isReached = enter(at(order, add(first, now[0])));
      return Values{isReached ? writtenValue(scatter, steps, now[1]) : now[1]};
    };
    return code.loop(code.arith("subi", {end, first}), old, write).front();
  });
}

/// What is left is sequential by nature, such as a generator of random numbers.
Value Lowering::writeInTurn(UpdateOp op) {
  mlir::Block &body = op.getBody().front();
  auto write = cast<WriteOp>(body.back());
  auto step = [&](ValueRange now) {
    defineIndex(symbolsIn(body.getArguments()), op.getSteps(), now[0]);
    define(body.getArgument(0), now[1]);
    if (!lowerOps(body.without_terminator()))
      return Values{now[1]};
    Values operands = {element(write.getValue()), now[1]};
    operands.append(dims(write.getIndex()));
    return Values{code.value("tensor.insert", operands, now[1].getType())};
  };
  return code.loop(dims(product(op.getSteps())), whole(op.getTarget()), step).front();
}

void Lowering::lower(UpdateOp op) {
  if (hasNoElements(op.getSteps()))
    return define(op, viewOf(op.getTarget()));
  if (lowerScan(op))
    return;
  std::optional<Scatter> scatter = matchScatter(op);
  define(op, !scatter                             ? writeInTurn(op)
             : product(scatter->freeExtents) == 1 ? insertBlock(*scatter)
                                                  : gatherWrites(*scatter));
}

} // namespace tenon::linalg
