// The ops that give one tensor, each as a function of arrays.

#include "core/Quantization.h"
#include "core/ir/Call.h"
#include "interpreter/Frame.h"
#include "interpreter/arrays/Arrays.h"
#include "interpreter/arrays/Elements.h"

#include "llvm/ADT/TypeSwitch.h"

namespace tenon {

Array Frame::fromDims(FromDimsOp op) const {
  Sizes numbers = numbersOf(op.getValues());
  Array result = Array::ofIntegers(dtypeOf(op), sizesOf(op), numbers);
  for (auto [index, number] : llvm::enumerate(numbers))
    if (result.integer(index) != number)
      fail<InternalError>("{0} = {1} does not fit {2}", op.getValues()[index], number, dtypeOf(op));
  return result;
}

Array Frame::evaluateTensorOp(mlir::Operation *operation, ArrayRef<Array> operands) {
  return llvm::TypeSwitch<mlir::Operation *, Array>(operation)
      .Case([&](MapOp op) { return arrays::map(op.getFunction(), operands, dtypeOf(op)); })
      .Case([&](LoadOp op) { return arrays::load(operands[0], numbersOf(op.getIndex())); })
      .Case<ConstantOp, WeightOp>([&](auto op) { return *constantOf(op); })
      .Case<PrecomputeOp, GroupOp, AssembleOp>([&](auto op) { return run(op.getBody())[0]; })
      .Case([&](IotaOp op) {
        return arrays::tabulate(DType::I64, sizesOf(op), [](int64_t index) { return index; });
      })
      .Case([&](FromDimsOp op) { return fromDims(op); })
      .Case([&](ReshapeOp op) { return arrays::reshape(operands[0], sizesOf(op)); })
      .Case([&](RefineOp op) { return operands[0]; })
      .Case([&](TransposeOp op) { return arrays::transpose(operands[0], op.getPermutation()); })
      .Case([&](BroadcastOp op) { return arrays::broadcast(operands[0], sizesOf(op)); })
      .Case([&](SliceOp op) {
        return arrays::slice(operands[0], numbersOf(op.getStarts()), numbersOf(op.getSteps()),
                             sizesOf(op));
      })
      .Case([&](PadOp op) {
        return arrays::pad(operands[0], operands[1], numbersOf(op.getLow()), sizesOf(op));
      })
      .Case([&](ConcatOp op) { return arrays::concat(operands, op.getAxis()); })
      .Case([&](GatherOp op) { return arrays::gather(operands[0], operands[1], op.getAxis()); })
      .Case(
          [&](ReduceOp op) { return arrays::reduce(op.getFunction(), operands[0], op.getAxes()); })
      .Case([&](ArgsortOp op) { return arrays::argsort(operands[0], sizesOf(op).back()); })
      .Case([&](QuantizeOp op) {
        Quantization quantization = op.getQuantization();
        return arrays::quantize(operands[0], operands[1], operands[2], quantization.blocks,
                                quantization.bits);
      })
      .Case([&](DequantizeOp op) {
        Quantization quantization = op.getQuantization();
        return arrays::dequantize(operands[0], op.getScale() ? &operands[1] : nullptr,
                                  operands.back(), quantization.blocks, quantization.bits);
      })
      .Case([&](MatmulOp op) { return arrays::matmul(operands[0], operands[1]); })
      .Case([&](ConvolutionOp op) {
        Sizes low = numbersOf(op.getLow()), shape = sizesOf(op);
        return arrays::convolution(operands[0], operands[1],
                                   {op.getStrides(), op.getDilations(), low, op.getGroups()},
                                   ArrayRef(shape).drop_front().drop_back());
      })
      .Case([&](GenerateOp op) { return generate(op); })
      .Case([&](UpdateOp op) { return update(op, operands[0]); })
      .Case([&](DotOp op) { return dot(op); })
      .Case([](CallOp op) -> Array {
        fail("only compiled code can call the C function '{0}'", op.getCallee());
      })
      .Default([](mlir::Operation *op) -> Array {
        fail<InternalError>("{0} has no meaning here", op->getName().getStringRef());
      });
}

Frame::Arrays Frame::evaluate(mlir::Operation *operation, ArrayRef<Array> operands) {
  return llvm::TypeSwitch<mlir::Operation *, Arrays>(operation)
      .Case([&](BindOp op) {
        symbols[symbolOf(op.getResult())] = operands[0].integer(0);
        return Arrays();
      })
      .Case([&](RequireOp op) {
        require(op);
        return Arrays();
      })
      .Case([&](IfOp op) {
        Arrays results = run(operands[0].integer(0) ? op.getThen() : op.getOtherwise());
        bindAxes(op.getResults(), results);
        return results;
      })
      .Case([&](WhileOp op) { return loop(op, operands); })
      .Case([&](FoldOp op) { return fold(op, operands); })
      .Default([&](mlir::Operation *op) { return Arrays{evaluateTensorOp(op, operands)}; });
}

} // namespace tenon
