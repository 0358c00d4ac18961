#include "core/builder/Builder.h"

namespace tenon {

Dim linearize(Index index, ArrayRef<Dim> shape) {
  Dim position = 0;
  for (auto [digit, size] : llvm::zip_equal(index, shape))
    position = position * size + digit;
  return position;
}

Dims delinearize(Dim position, ArrayRef<Dim> shape) {
  // Each digit is a difference of two quotients, so that `linearize` cancels them exactly.
  Dims index;
  Dim above = 0;
  for (auto [axis, size] : llvm::enumerate(shape)) {
    Dim quotient = floorDiv(position, product(shape.drop_front(axis + 1)));
    index.push_back(quotient - above * size);
    above = quotient;
  }
  return index;
}

Dims reshapeIndex(Index index, ArrayRef<Dim> from, ArrayRef<Dim> to) {
  // Leading axes of equal total size map among themselves, which keeps the expressions small.
  for (size_t given = 1; given < from.size(); ++given)
    for (size_t taken = 0; taken <= to.size(); ++taken)
      if (product(from.take_front(given)) == product(to.take_front(taken)) &&
          product(from.drop_front(given)) == product(to.drop_front(taken))) {
        Dims result = delinearize(linearize(index.take_front(given), from.take_front(given)),
                                  to.take_front(taken));
        llvm::append_range(result, reshapeIndex(index.drop_front(given), from.drop_front(given),
                                                to.drop_front(taken)));
        return result;
      }
  return delinearize(linearize(index, from), to);
}

Dims broadcastIndex(Index index, ArrayRef<Dim> result, ArrayRef<Dim> operand) {
  Dims source(index.take_back(operand.size()));
  for (auto [position, from, to] :
       llvm::zip_equal(source, operand, result.take_back(operand.size())))
    if (!proves(eq(from, to)))
      position = position * select(from - 2, 1, 0); // A stride that is chosen at run time.
  return source;
}

} // namespace tenon
