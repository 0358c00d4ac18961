// Checks, loops and scalar bodies.

#include "interpreter/Frame.h"
#include "interpreter/arrays/Arrays.h"
#include "interpreter/arrays/Indexing.h"

namespace tenon {

void Frame::require(RequireOp op) const {
  Condition condition = op.getCondition();
  if (condition.holdsFor(numberOf(condition.left), numberOf(condition.right)))
    return;
  Message message = op.getMessage();
  for (Dim &value : message.values)
    value = numberOf(value);
  throw Error(message.str());
}

void Frame::bindAxes(mlir::ValueRange values, ArrayRef<Array> arrays) {
  for (Dim symbol : symbolsIn(values)) {
    std::optional<AxisOf> place = findAxis(symbol, tensorsIn(values));
    if (!place)
      fail<InternalError>("the symbol {0} stands alone on no axis", symbol);
    symbols[symbol] = arrays[place->tensor].shape()[place->axis];
  }
}

void Frame::bindIndex(mlir::Region &region, ArrayRef<int64_t> index) {
  for (auto [token, position] : llvm::zip_equal(tokensIn(region.getArguments()), index))
    symbols[symbolOf(token)] = position;
}

Frame::Arrays Frame::loop(WhileOp op, ArrayRef<Array> initial) {
  Arrays carried(initial);
  while (carried[0].integer(0)) {
    bindAxes(op.getBody().getArguments(), carried);
    carried = run(op.getBody(), carried);
  }
  bindAxes(op.getResults(), carried);
  return carried;
}

Array Frame::generate(GenerateOp op) {
  Array result = Array::zeros(dtypeOf(op), sizesOf(op));
  arrays::forEachIndex(result.shape(), [&](ArrayRef<int64_t> index) {
    bindIndex(op.getBody(), index);
    arrays::store(result, index, run(op.getBody())[0]);
  });
  return result;
}

Array Frame::update(UpdateOp op, const Array &target) {
  Array current = arrays::copy(target);
  auto write = cast<WriteOp>(op.getBody().front().back());
  arrays::forEachIndex(numbersOf(op.getSteps()), [&](ArrayRef<int64_t> index) {
    bindIndex(op.getBody(), index);
    Array value = run(op.getBody(), current)[0];
    arrays::store(current, numbersOf(write.getIndex()), value);
  });
  return current;
}

Frame::Arrays Frame::fold(FoldOp op, ArrayRef<Array> initial) {
  Arrays carried(initial);
  arrays::forEachIndex(numbersOf(op.getExtents()), [&](ArrayRef<int64_t> index) {
    bindIndex(op.getBody(), index);
    carried = run(op.getBody(), carried);
  });
  return carried;
}

Array Frame::dot(DotOp op) {
  double sum = 0;
  std::optional<SubByteCodes> subByte = op.getSpec().subByte;
  arrays::forEachIndex(numbersOf(op.getExtents()), [&](ArrayRef<int64_t> index) {
    bindIndex(op.getBody(), index);
    Arrays factors = run(op.getBody());
    double right = factors[1].real(0);
    if (subByte) {
      int64_t code = factors[1].integer(0) >> numberOf(subByte->shift(index.back()));
      if (int64_t low = numberOf(subByte->lowBits(index.back())))
        code = (code << low) | (factors[4].integer(0) & ((1 << low) - 1));
      right = static_cast<double>(code & ((1 << subByte->bits) - 1));
    }
    if (op.getZero())
      right -= factors[3].real(0);
    if (op.getScale())
      right *= factors[2].real(0);
    sum += factors[0].real(0) * right;
  });
  return isFloat(dtypeOf(op)) ? Array::ofReals(dtypeOf(op), {}, sum)
                              : Array::ofIntegers(dtypeOf(op), {}, static_cast<int64_t>(sum));
}

} // namespace tenon
