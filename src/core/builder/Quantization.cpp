#include "core/Quantization.h"

#include "core/builder/Builder.h"
#include "dim/Joined.h"

namespace tenon {

/// The result is never folded: a weight would lose its codes.
template <typename Op> static Tensor make(Tensor x, Tensor scale, Tensor zero, DType result) {
  Builder &builder = Builder::current();
  x = builder.simplifyType(x);
  auto aligned = [&](Tensor parameter) {
    if (std::optional<double> value = parameter.uniformValue()) {
      broadcastTo(parameter, x.shape());
      parameter = scalar(*value, parameter.dtype());
    }
    check(parameter.rank() <= x.rank(), "cannot broadcast {0} to {1}", parameter, x);
    parameter = reshape(parameter, joined(Dims(x.rank() - parameter.rank(), 1), parameter.shape()));
    Dims shape = x.shape();
    for (auto [size, given] : llvm::zip_equal(shape, parameter.shape()))
      size = given == 1 ? given : size;
    return builder.refine(broadcastTo(parameter, shape), shape);
  };
  mlir::Operation *op =
      builder.insert(Op::getOperationName(), valuesOf({x, aligned(scale), aligned(zero)}),
                     builder.type(x.shape(), result));
  return tensorOf(op->getResult(0));
}

Tensor quantizeToBytes(Tensor x, Tensor scale, Tensor zero) {
  return make<QuantizeOp>(x, scale, zero, zero.dtype());
}

Tensor dequantizeBytes(Tensor codes, Tensor scale, Tensor zero) {
  return make<DequantizeOp>(codes, scale, zero, DType::F32);
}

Tensor centredBytes(Tensor codes, Tensor zero) {
  Tensor wide = convert(codes, DType::I32);
  return zero.uniformValue() == 0.0 ? wide : wide - convert(zero, DType::I32);
}

Tensor QuantizeOp::expand() {
  Tensor steps = tensorOf(getInput());
  if (Tensor scale = tensorOf(getScale()); scale.uniformValue() != 1.0)
    steps = steps / scale;
  steps = map(Function::Round, {steps});
  if (Tensor zero = tensorOf(getZero()); zero.uniformValue() != 0.0)
    steps = steps + convert(zero, DType::F32);
  return convert(steps, dtypeOf(*this));
}

Tensor DequantizeOp::expand() {
  Tensor steps = convert(centredBytes(tensorOf(getCodes()), tensorOf(getZero())), DType::F32);
  Tensor scale = tensorOf(getScale());
  return scale.uniformValue() == 1.0 ? steps : steps * scale;
}

} // namespace tenon
