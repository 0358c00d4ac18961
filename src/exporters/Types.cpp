#include "exporters/Types.h"

#include "mlir/IR/AsmState.h"
#include "mlir/IR/Builders.h"

#include <cfloat>

namespace tenon::exporters {

/// Exporters write "to the end" as a number this close to the limits of an `i64`.
static constexpr int64_t endMargin = 1 << 10;

Types::Types(mlir::MLIRContext *context, ArrayRef<std::string> demoted, Reporter &reporter,
             Integers integers)
    : context(context), reporter(reporter), integers(integers) {
  for (const std::string &name : demoted) {
    if (name != "i64" && name != "f64")
      fail<UsageError>("--demote: only i64 and f64 can be demoted, not '{0}'", name);
    (name == "i64" ? demotesIntegers : demotesFloats) = true;
  }
}

DType Types::demoted(DType dtype) const {
  if (dtype == DType::F64 && demotesFloats)
    return DType::F32;
  if (isInteger(dtype) && bytesOf(dtype) == 8 && demotesIntegers)
    return isSigned(dtype) ? DType::I32 : DType::U32;
  return dtype;
}

mlir::Type Types::element(DType dtype) const {
  mlir::Builder builder(context);
  switch (dtype = demoted(dtype)) {
  case DType::F16:
    return builder.getF16Type();
  case DType::BF16:
    return builder.getBF16Type();
  case DType::F32:
    return builder.getF32Type();
  case DType::F64:
    return builder.getF64Type();
  case DType::Bool:
    return builder.getI1Type();
  default:
    if (integers == Integers::Unsigned && isUnsigned(dtype))
      return builder.getIntegerType(8 * bytesOf(dtype), /*isSigned=*/false);
    return builder.getIntegerType(8 * bytesOf(dtype));
  }
}

mlir::RankedTensorType Types::tensor(TensorType type) const {
  return tensorType(type.getShape(), element(type.getDType()));
}

mlir::FunctionType Types::function(mlir::TypeRange arguments, mlir::TypeRange results) const {
  auto lowered = [&](mlir::TypeRange cores) {
    return llvm::map_to_vector(
        cores, [&](mlir::Type core) -> mlir::Type { return tensor(cast<TensorType>(core)); });
  };
  return mlir::FunctionType::get(context, lowered(arguments), lowered(results));
}

mlir::RankedTensorType tensorType(ArrayRef<Dim> shape, mlir::Type element) {
  auto sizeOf = [](Dim dim) { return dim.constant().value_or(mlir::ShapedType::kDynamic); };
  return mlir::RankedTensorType::get(llvm::map_to_vector(shape, sizeOf), element);
}

int64_t Types::size(int64_t number) const {
  return demotesIntegers ? std::clamp<int64_t>(number, INT32_MIN, INT32_MAX) : number;
}

int64_t Types::demoted(int64_t value, DType dtype, mlir::Location node) {
  if (demoted(dtype) == dtype)
    return value;
  int64_t kept = isSigned(dtype) ? size(value) : std::min<uint64_t>(value, UINT32_MAX);
  bool isEnd = value > INT64_MAX - endMargin || value < INT64_MIN + endMargin;
  if (kept != value && !isEnd && !std::exchange(hasWarned, true))
    reporter.warn(format("{0}{1}the constant {2} does not fit in {3}, and becomes {4}",
                         describe(node), describe(node).empty() ? "" : ": ",
                         isSigned(dtype) ? std::to_string(value) : std::to_string(uint64_t(value)),
                         demoted(dtype), kept));
  return kept;
}

Array Types::demoted(const Array &array, mlir::Location node) {
  DType dtype = demoted(array.dtype());
  if (dtype == array.dtype())
    return array;
  Array narrow = Array::zeros(dtype, array.shape());
  for (int64_t position : llvm::seq(array.count())) {
    if (isFloat(dtype)) {
      double value = array.real(position);
      narrow.setReal(position,
                     std::isinf(value) ? value : std::clamp<double>(value, -FLT_MAX, FLT_MAX));
      continue;
    }
    narrow.setInteger(position, demoted(array.integer(position), array.dtype(), node));
  }
  return narrow;
}

mlir::TypedAttr Types::scalar(const Array &array, int64_t position) const {
  mlir::Type type = element(array.dtype());
  uint64_t word = 0;
  std::memcpy(&word, array.data() + position * bytesOf(array.dtype()), bytesOf(array.dtype()));
  llvm::APInt bits = llvm::APInt(64, word).trunc(type.getIntOrFloatBitWidth());
  if (auto real = dyn_cast<mlir::FloatType>(type))
    return mlir::FloatAttr::get(type, llvm::APFloat(real.getFloatSemantics(), bits));
  return mlir::IntegerAttr::get(type, bits);
}

mlir::TypedAttr Types::dense(const Array &array) const {
  SmallVector<mlir::Attribute> elements;
  for (int64_t position : llvm::seq(array.count()))
    elements.push_back(scalar(array, position));
  return mlir::DenseElementsAttr::get(
      mlir::RankedTensorType::get(array.shape(), element(array.dtype())), elements);
}

mlir::TypedAttr Types::resource(const Array &array, StringRef name) const {
  mlir::AsmResourceBlob blob(
      ArrayRef(array.data(), array.bytes()), bytesOf(array.dtype()),
      [owner = array](void *, size_t, size_t) {}, /*dataIsMutable=*/false);
  return mlir::DenseResourceElementsAttr::get(
      mlir::RankedTensorType::get(array.shape(), element(array.dtype())), name, std::move(blob));
}

} // namespace tenon::exporters
