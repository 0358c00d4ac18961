/// What a tensor can be asked, and the ops that have no operands.

#include "core/builder/Carry.h"

namespace tenon {

DType Tensor::dtype() const { return dtypeOf(valueOf(*this)); }
Dims Tensor::shape() const { return Builder::current().facts().simplify(shapeOf(valueOf(*this))); }
int64_t Tensor::rank() const { return typeOf(valueOf(*this)).getRank(); }
Dim Tensor::dim(int64_t which) const { return simplify(shapeOf(valueOf(*this))[axis(which)]); }

int64_t Tensor::axis(int64_t axis) const {
  check(axis >= -rank() && axis < rank(), "axis {0} is out of range for {1}", axis, *this);
  return axis < 0 ? axis + rank() : axis;
}

std::optional<Array> Tensor::constant() const { return constantOf(valueOf(*this)); }

std::optional<Dims> Tensor::carried() const {
  // A constant may be a long list of sizes, as for a split into many parts.
  constexpr int64_t longestList = 4096;
  if (isFloat(dtype()))
    return std::nullopt;
  if (auto op = valueOf(*this).getDefiningOp<FromDimsOp>())
    return Builder::current().facts().simplify(op.getValues());
  if (count() == 0)
    return Dims();
  std::optional<Array> array = constant();
  if (!array || array->count() > longestList)
    return std::nullopt;
  return llvm::map_to_vector<4>(llvm::seq(array->count()),
                                [&](int64_t index) { return Dim(array->integer(index)); });
}

std::optional<double> Tensor::uniformValue() const {
  mlir::Operation *op = valueOf(*this).getDefiningOp();
  if (op && has<traits::MovesData>(op) && tensorsIn(op->getOperands()).size() == 1)
    return tensorOf(op->getOperand(0)).uniformValue();
  std::optional<Array> array = constant();
  if (!array || array->count() == 0)
    return std::nullopt;
  int64_t size = bytesOf(dtype());
  if (std::memcmp(array->data(), array->data() + size, array->bytes() - size) != 0)
    return std::nullopt;
  return array->real(0);
}

raw_ostream &operator<<(raw_ostream &stream, Tensor tensor) {
  return stream << tensor.dtype() << bracketed(tensor.shape());
}

static mlir::Type builtinTypeOf(DType dtype, mlir::Builder &builder) {
  switch (dtype) {
  case DType::F16:
    return builder.getF16Type();
  case DType::BF16:
    return builder.getBF16Type();
  case DType::F32:
    return builder.getF32Type();
  case DType::F64:
    return builder.getF64Type();
  default:
    unsigned bits = 8 * bytesOf(dtype);
    return isSigned(dtype) ? builder.getIntegerType(bits) : builder.getIntegerType(bits, false);
  }
}

Tensor constant(const Array &array) {
  Builder &builder = Builder::current();
  TensorType type = builder.type(Dims(array.shape().begin(), array.shape().end()), array.dtype());
  if (array.count() > largestInline) {
    auto position = builder.attribute("position", weightsOf(builder.context()).add(array));
    return tensorOf(builder.insert(WeightOp::getOperationName(), {}, type, position)->getResult(0));
  }
  auto builtin =
      mlir::RankedTensorType::get(array.shape(), builtinTypeOf(array.dtype(), builder.ops()));
  mlir::NamedAttribute value("value", mlir::DenseElementsAttr::getFromRawBuffer(
                                          builtin, ArrayRef(array.data(), array.bytes())));
  return tensorOf(builder.insert(ConstantOp::getOperationName(), {}, type, value)->getResult(0));
}

Tensor scalar(double value, DType dtype) { return constant(Array::ofReals(dtype, {}, {value})); }

Tensor fromDim(Dim dim, DType dtype) { return convert(tensorOfDims(dim, {}, DType::I64), dtype); }

Tensor fromDims(ArrayRef<Dim> dims) { return tensorOfDims(dims, std::ssize(dims), DType::I64); }

Tensor holds(ArrayRef<Condition> conditions) {
  Dim all = 1;
  for (const Condition &condition : conditions)
    all = min(all, truthOf(condition));
  return tensorOfDims(all, {}, DType::Bool);
}

Tensor iota(Dim count) {
  require(ge(count, 0), "a range cannot have {} elements", count);
  Builder &builder = Builder::current();
  return builder.make<IotaOp>({}, builder.settle(count), DType::I64);
}

Tensor full(ArrayRef<Dim> shape, double value, DType dtype) {
  return broadcastTo(scalar(value, dtype), shape);
}

} // namespace tenon
