#include "core/builder/Builder.h"

namespace tenon {

static Tensor makeMap(Function function, ArrayRef<Tensor> operands, DType result) {
  Dims shape;
  for (Tensor operand : operands)
    shape = broadcastShapes(shape, operand.shape());
  Tensors expanded =
      llvm::map_to_vector<4>(operands, [&](Tensor x) { return broadcastTo(x, shape); });

  Builder &builder = Builder::current();
  shape = builder.facts().simplify(shape);
  for (Tensor &operand : expanded)
    operand = builder.refine(operand, shape);
  if (function == Function::Select)
    if (std::optional<double> test = expanded[0].uniformValue())
      return expanded[*test != 0 ? 1 : 2];
  return builder.make<MapOp>(expanded, shape, result, builder.attribute(function));
}

Tensor map(Function function, ArrayRef<Operand> operands) {
  const FunctionInfo &info = infoOf(function);
  bool isSelect = function == Function::Select;
  ArrayRef<Operand> data = operands.drop_front(isSelect ? 1 : 0);
  const Operand *typed = llvm::find_if(data, [](const Operand &x) { return bool(x.tensor); });
  if (std::ssize(operands) != info.arity || typed == data.end() ||
      info.result == FunctionInfo::Result::Given)
    fail<InternalError>("cannot tell the types of this '{0}'", info.name);

  DType dtype = typed->tensor.dtype();
  check(info.accepts(dtype), "'{0}' is not defined on {1}", info.name, dtype);
  Tensors tensors;
  if (isSelect) {
    tensors.push_back(operands[0].tensor);
    check(tensors[0].dtype() == DType::Bool, "a condition must be bool, not {0}", tensors[0]);
  }
  for (const Operand &operand : data) {
    tensors.push_back(operand.tensor ? operand.tensor : scalar(operand.number, dtype));
    if (tensors.back().dtype() != dtype)
      fail("the operands of '{0}' differ in type: {1} and {2}", info.name, typed->tensor,
           tensors.back());
  }
  return makeMap(function, tensors,
                 info.result == FunctionInfo::Result::Bool ? DType::Bool : dtype);
}

Tensor convert(Tensor x, DType dtype) {
  return x.dtype() == dtype ? x : makeMap(Function::Convert, x, dtype);
}

Tensor bitcast(Tensor x, DType dtype) {
  if (x.dtype() == dtype)
    return x;
  check(bytesOf(x.dtype()) == bytesOf(dtype) && x.dtype() != DType::Bool && dtype != DType::Bool,
        "cannot read the bits of {0} as {1}", x, dtype);
  return makeMap(Function::Bitcast, x, dtype);
}

} // namespace tenon
