/// Maps and reductions. They keep the order in which their operands are stored.

#include "exporters/stablehlo/Lowering.h"
#include "exporters/whole/Rewriting.h"

namespace tenon::stablehlo {

/// All the axes that some view has: in the order of one that has them all, or else in their own.
static Axes commonOrder(ArrayRef<View> views) {
  Axes all;
  for (const View &view : views)
    for (int64_t axis : view.axes)
      if (axis != noAxis && !llvm::is_contained(all, axis))
        all.push_back(axis);
  llvm::sort(all);
  for (View view : views)
    if (llvm::erase(view.axes, noAxis); view.axes.size() == all.size())
      return view.axes;
  return all;
}

Value Lowering::reinterpret(MapOp op, Value operand) {
  Type element = types.element(dtypeOf(op));
  // Where only the float is demoted, this keeps the sign and the order of the bits.
  bool widens = element.getIntOrFloatBitWidth() > elementOf(operand).getIntOrFloatBitWidth();
  Type type = tensorTypeOf(operand).clone(widens ? code.getI32Type() : element);
  return type == operand.getType()
             ? operand
             : code.convert(code.hlo("bitcast_convert", operand, type), element);
}

void Lowering::lower(MapOp op) {
  Axes order = commonOrder(llvm::map_to_vector(op.getInputs(), [&](Value x) { return viewOf(x); }));
  Values operands =
      llvm::map_to_vector<4>(op.getInputs(), [&](Value x) { return along(x, order); });
  Function applied = op.getFunction();
  Value result = applied == Function::Convert
                     ? code.convert(operands[0], types.element(dtypeOf(op)))
                 : applied == Function::Bitcast
                     ? reinterpret(op, operands[0])
                     : code.apply(applied, operands, dtypeOf(op.getInputs().back()));
  define(op, View{result, order});
}

void Lowering::lower(ReduceOp op) {
  Value input = op.getInput();
  DType dtype = dtypeOf(op);
  if (hasNoElements(shapeOf(input)))
    return define(op, View{identity(op.getFunction(), dtype), {}});
  Axes order = commonOrder({viewOf(input), View{{}, Axes(op.getAxes())}});
  Axes kept, reduced;
  for (auto [own, axis] : llvm::enumerate(order))
    llvm::is_contained(op.getAxes(), axis) ? reduced.push_back(static_cast<int64_t>(own))
                                           : kept.push_back(axis);
  DType wide = accumulatorOf(dtype);
  Value terms = code.convert(along(input, order), types.element(wide));
  Value result = code.combining("reduce", {terms, identity(op.getFunction(), wide)},
                                tensorType(sourceShape(kept, shapeOf(op)), elementOf(terms)),
                                code.list("dimensions", reduced), op.getFunction(), wide);
  define(op, View{code.convert(result, types.element(dtype)), kept});
}

} // namespace tenon::stablehlo
