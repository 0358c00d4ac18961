#include "core/ir/Ops.h"

#include "core/ir/Parameters.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/IR/Builders.h"

#include "core/ir/Interfaces.cpp.inc"

#define GET_OP_CLASSES
#include "core/ir/Ops.cpp.inc"

namespace tenon {

mlir::ValueRange tensorsIn(mlir::ValueRange values) {
  while (!values.empty() && isa<SymbolType>(values.back().getType()))
    values = values.drop_back();
  return values;
}

mlir::ValueRange tokensIn(mlir::ValueRange values) {
  return values.drop_front(tensorsIn(values).size());
}

Dims symbolsIn(mlir::ValueRange values) {
  return llvm::map_to_vector<4>(tokensIn(values), symbolOf);
}

mlir::ValueRange yieldedBy(mlir::Region &region) {
  return tensorsIn(region.front().back().getOperands());
}

Array arrayOf(WeightOp weight) {
  const WeightTable &table = weightsOf(weight.getContext());
  if (weight.getPosition() >= table.size())
    fail("weight {0} is not in the weight table", weight.getPosition());
  return table[weight.getPosition()].viewed(dtypeOf(weight),
                                            typeOf(weight).getSizes().value_or(Sizes()));
}

std::optional<Array> constantOf(mlir::Value value) {
  mlir::Operation *op = value.getDefiningOp();
  if (!has<traits::Literal>(op))
    return std::nullopt;
  if (auto weight = dyn_cast<WeightOp>(op))
    return op->getDiscardableAttr(parameterAttribute) ? std::nullopt
                                                      : std::optional(arrayOf(weight));
  Sizes sizes = typeOf(value).getSizes().value_or(Sizes());
  auto elements = cast<mlir::DenseElementsAttr>(cast<ConstantOp>(op).getValue());
  ArrayRef<char> bytes = elements.getRawData();
  Array array = Array::zeros(dtypeOf(value), sizes);
  // A splat stores one element.
  for (int64_t offset = 0; offset < array.bytes(); offset += std::ssize(bytes))
    llvm::copy(bytes, array.mutableData() + offset);
  return array;
}

mlir::Operation *storedConstantOf(mlir::Value value) {
  mlir::Operation *op = lookThrough<traits::Aliases>(value).getDefiningOp();
  return has<traits::StoredConstant>(op) ? op : nullptr;
}

bool isInScalarBody(mlir::Operation *op) { return op->getParentWithTrait<traits::ScalarBody>(); }

bool hasLoop(mlir::Operation *op) {
  return op->walk([](FoldOp) { return mlir::WalkResult::interrupt(); }).wasInterrupted();
}

std::optional<Dim> strideIn(Dim address, Dim index) {
  std::optional<Line> line = lineIn(address, index);
  if (!line || line->slope.mentions(index) || line->rest.mentions(index))
    return std::nullopt;
  return line->slope;
}

Message RequireOp::getMessage() {
  Message message;
  message.pieces = llvm::map_to_vector<2>(getText().getAsValueRange<mlir::StringAttr>(),
                                          [](StringRef piece) { return piece.str(); });
  message.values = Dims(getValues());
  return message;
}

bool RequireOp::isOnInputs() {
  return isa<mlir::func::FuncOp>((*this)->getParentOp()) && getSymbols().empty();
}

StringRef GenerateOp::getFamily() {
  DotOp dot = dotOf(*this);
  if (!dot)
    return hasLoop(*this) ? "reduction" : "pointwise";
  if (dot.getAlgorithm() == Algorithm::Gemm)
    return "contraction";
  return dot.getAlgorithm() == Algorithm::Depthwise ? "depthwise" : "winograd";
}

StringRef GroupOp::getFamily() {
  return llvm::any_of(getOps<GenerateOp>(), dotOf) ? "attention" : "reduction";
}

bool UpdateOp::writesInPlace() { return true; }

} // namespace tenon
