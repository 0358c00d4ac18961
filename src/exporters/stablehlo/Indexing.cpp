/// Gathers, sorts and writes.

#include "dim/Joined.h"
#include "exporters/stablehlo/Lowering.h"
#include "exporters/whole/Rewriting.h"

namespace tenon::stablehlo {

/// A quarter of the 32 KB that IREE allows a kernel on a CPU.
static constexpr int64_t mostKeysOnStack = 1024;

static bool hasGaps(Value core) {
  auto part = lookThrough<traits::Rearranges>(core).getDefiningOp<SliceOp>();
  if (!part || storedConstantOf(lookThrough<traits::View>(core)))
    return false;
  return part.getSteps().back() != 1 ||
         (shapeOf(part).back() == 1 && shapeOf(part.getInput()).back() != 1) ||
         hasGaps(part.getInput());
}

void Lowering::lower(GatherOp op) {
  Value input = op.getInput();
  size_t axis = op.getAxis(), count = 1;
  // A reshape that only merges the indexed axes would be a gather too.
  if (auto merge = input.getDefiningOp<ReshapeOp>();
      merge && !usesDynamicOps && !isStatic(shapeOf(input))) {
    ArrayRef<Dim> merged = shapeOf(input), split = shapeOf(merge.getInput());
    size_t after = merged.size() - axis - 1;
    if (split.size() > merged.size() && split.take_front(axis) == merged.take_front(axis) &&
        split.take_back(after) == merged.take_back(after)) {
      input = merge.getInput();
      count = split.size() - axis - after;
    }
  }
  Value source = whole(input);
  // IREE 3.14 would gather straight from the sliced tensor, and cannot with gaps in its last axis.
  if (hasGaps(input) && isStatic(shapeOf(input)))
    source = code.pointwise("optimization_barrier", source);
  define(op, tensors.gather(source, shapeOf(input), axis, count, whole(op.getIndices()),
                            shapeOf(op.getIndices())));
}

void Lowering::lower(ArgsortOp op) {
  ArrayRef<Dim> shape = shapeOf(op.getKeys());
  int64_t last = std::ssize(shape) - 1;
  Values operands = {whole(op.getKeys()), tensors.iota(shape, last)};
  mlir::Operation *sort =
      code.op("stablehlo.sort", operands, ValueRange(operands).getTypes(),
              {code.number("dimension", last), {"is_stable", code.getBoolAttr(true)}}, 1);
  code.fill(sort->getRegion(0), SmallVector<Type>(4, tensorType({}, code.word())),
            "stablehlo.return",
            [&](ValueRange x) { return Values{code.compare("LT", x[0], x[1])}; });
  Value order = sort->getResult(1);
  // IREE 3.14 puts a result that nothing reads on its stack. So this reads the keys, to no effect.
  if (!usesDynamicOps && !facts.proves(le(product(shape), mostKeysOnStack)))
    order =
        code.pointwise("minimum", {order, code.pointwise("maximum", {order, sort->getResult(0)})});
  define(op, tensors.slice(order, shape, Dims(shape.size(), 0), shapeOf(op)));
}

Value Lowering::write(const BlockWrite &write) {
  Values operands = {whole(write.target), whole(write.block)};
  for (Dim start : write.starts)
    operands.push_back(dims(start));
  return code.hlo("dynamic_update_slice", operands, operands.front().getType());
}

Value Lowering::write(const RowWrite &write) {
  Value target = whole(write.target);
  View list = viewOf(write.rows);
  // A dynamic size is an i32 in StableHLO. IREE 3.14 may fail to narrow the indices itself.
  if (!(shapeOf(write.target).front().constant() > INT32_MAX))
    list.source = code.convert(list.source, code.getI32Type());
  Value rows = tensors.materialize(list, joined(shapeOf(write.rows), Dim(1)));
  mlir::Attribute numbers =
      code.attribute("scatter<update_window_dims = [1], inserted_window_dims = [0], "
                     "scatter_dims_to_operand_dims = [0], index_vector_dim = 1>");
  return code.combining("scatter", {target, rows, whole(write.updates)}, target.getType(),
                        {{"scatter_dimension_numbers", numbers},
                         {"indices_are_sorted", code.getBoolAttr(false)},
                         {"unique_indices", code.getBoolAttr(write.isUnique)}},
                        write.combine, dtypeOf(write.target));
}

} // namespace tenon::stablehlo
