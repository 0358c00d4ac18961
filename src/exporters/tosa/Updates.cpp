/// `tn.update`. TOSA's scatter neither combines nor takes an index twice.

#include "exporters/tosa/Lowering.h"
#include "exporters/whole/Forms.h"

namespace tenon::tosa {
namespace {

using exporters::BlockWrite;
using exporters::RowWrite;

/// Up to this many elements, each row of a target looks at each update. A larger scatter is a loop.
constexpr int64_t mostComparisons = 1 << 22;

Tensor writeByComparing(const RowWrite &write) {
  Tensor target = tensorOf(write.target), updates = tensorOf(write.updates);
  Tensor reaches = equal(unsqueeze(iota(target.dim(0)), 1), tensorOf(write.rows));
  if (write.combine) {
    Tensor terms =
        where(unsqueeze(reaches, 2), updates, constant(identityOf(*write.combine, target.dtype())));
    return map(*write.combine, {target, squeeze(reduce(*write.combine, terms, 1), 1)});
  }
  Tensor last = reduce(Function::Max, where(reaches, iota(updates.dim(0)), -1), 1);
  return where(last < 0, target, gather(updates, squeeze(maximum(last, 0), 1), 0));
}

Tensor writeInTurn(const RowWrite &write) {
  Tensor rows = tensorOf(write.rows);
  Tensor count = fromDim(rows.dim(0));
  auto step = [&](ArrayRef<Tensor> state) -> Tensors {
    Tensor position = unsqueeze(state[1], 0);
    Tensor row = gather(rows, position, 0);
    Tensor value = gather(tensorOf(write.updates), position, 0);
    if (write.combine)
      value = map(*write.combine, {gather(state[2], row, 0), value});
    Tensor next = state[1] + 1;
    return {next < count, next,
            build(RowWrite{valueOf(state[2]), valueOf(row), valueOf(value), std::nullopt, true})};
  };
  return whileLoop({count > 0, fromDim(0), tensorOf(write.target)}, step)[2];
}

} // namespace

void Lowering::lower(UpdateOp op) {
  if (llvm::is_contained(op.getSteps(), Dim(0)))
    return define(op, viewOf(op.getTarget()));
  std::visit([&](const auto &write) { lower(op, write); }, exporters::writeOf(op));
}

void Lowering::lower(UpdateOp op, const BlockWrite &write) {
  ArrayRef<Dim> shape = shapeOf(op), block = shapeOf(write.block);
  Sizes partial;
  for (int64_t axis : llvm::seq(std::ssize(shape)))
    if (!facts.proves(eq(shape[axis], block[axis])))
      partial.push_back(axis);
  if (partial.empty())
    return define(op, viewOf(write.block).refined(shape));
  if (int64_t axis = partial.front(); partial.size() == 1 && !write.starts[axis].constant()) {
    Wire rows = clamped(positions(block[axis], write.starts[axis], 1), shape[axis]);
    return define(op, scatter(viewOf(write.target), axis, View::of(rows), viewOf(write.block)));
  }
  lowerAs(op, [&] {
    Dims high;
    Tensor isWritten = holds({});
    for (auto [size, start, length] : llvm::zip_equal(shape, write.starts, block)) {
      high.push_back(size - start - length);
      isWritten = unsqueeze(isWritten, -1);
      if (size != length)
        isWritten =
            isWritten & (iota(size) >= fromDim(start)) & (iota(size) < fromDim(start + length));
    }
    Tensor zero = constant(Array::zeros(dtypeOf(op), {}));
    return where(isWritten, tenon::pad(tensorOf(write.block), write.starts, high, zero),
                 tensorOf(write.target));
  });
}

void Lowering::lower(UpdateOp op, const RowWrite &write) {
  Dim count = shapeOf(write.rows).front();
  if (!write.isUnique && count != 1) {
    bool isSmall = facts.proves(le(product(shapeOf(op)) * count, mostComparisons));
    return lowerAs(op, [&] { return isSmall ? writeByComparing(write) : writeInTurn(write); });
  }
  View target = viewOf(write.target), rows = viewOf(write.rows), updates = viewOf(write.updates);
  if (write.combine)
    updates = pointwise({gather(target, rows, 0), updates},
                        [function = *write.combine, dtype = demoted(op)](ArrayRef<Wire> x) {
                          return apply(function, x, dtype, dtype);
                        });
  define(op, scatter(target, 0, rows, updates));
}

} // namespace tenon::tosa
