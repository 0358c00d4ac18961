#include "core/Quantization.h"

#include "core/builder/Builder.h"
#include "dim/Joined.h"

namespace tenon {
namespace {

/// `parameter` with the rank of the codes, and on each axis 1 or their number of blocks.
Tensor aligned(Tensor parameter, Tensor codes, ArrayRef<int64_t> blocks) {
  Dims shape = codes.shape();
  for (auto [size, block] : llvm::zip(shape, blocks))
    size = simplify(ceilDiv(size, block));
  if (std::optional<double> value = parameter.uniformValue()) {
    broadcastTo(parameter, shape);
    parameter = scalar(*value, parameter.dtype());
  }
  check(parameter.rank() <= codes.rank(), "cannot broadcast {0} to {1}", parameter, codes);
  parameter =
      reshape(parameter, joined(Dims(codes.rank() - parameter.rank(), 1), parameter.shape()));
  for (auto [size, given] : llvm::zip_equal(shape, parameter.shape()))
    size = given == 1 ? given : size;
  return Builder::current().refine(broadcastTo(parameter, shape), shape);
}

/// The result is never folded: a weight would lose its codes.
template <typename Op> Tensor make(Tensor x, const Quantization &quantization, DType result) {
  Builder &builder = Builder::current();
  Tensors operands = {x};
  for (Tensor parameter : {quantization.scale, quantization.zero})
    if (parameter)
      operands.push_back(aligned(parameter, x, quantization.blocks));
  // Aligning may have told more about the dims.
  for (Tensor &operand : operands)
    operand = builder.simplifyType(operand);

  // One block along an axis is the same as none.
  Sizes blocks = quantization.blocks;
  for (auto [axis, block] : llvm::enumerate(blocks))
    if (llvm::all_of(llvm::drop_begin(operands), [&](Tensor p) { return p.dim(axis) == 1; }))
      block = 1;
  SmallVector<mlir::NamedAttribute> attributes;
  if (llvm::any_of(blocks, [](int64_t block) { return block > 1; }))
    attributes.push_back(builder.attribute("blocks", ArrayRef(blocks)));
  if (quantization.bits != 8)
    attributes.push_back(builder.attribute("bits", quantization.bits));
  mlir::Operation *op = builder.insert(Op::getOperationName(), valuesOf(operands),
                                       builder.type(x.shape(), result), attributes);
  return tensorOf(op->getResult(0));
}

template <typename Op> Quantization quantizationOf(Op op) {
  return {tensorOf(op.getScale()), tensorOf(op.getZero()),
          Sizes(op.getBlocks().value_or(ArrayRef<int64_t>())), op.getBits().value_or(8)};
}

/// The low `bits` of each code, with their sign if the codes are signed.
Tensor lowBits(Tensor codes, int64_t bits) {
  if (bits == 8)
    return codes;
  if (codes.dtype() == DType::U8)
    return codes & ((1 << bits) - 1);
  return map(Function::ShiftRight, {map(Function::ShiftLeft, {codes, 8 - bits}), 8 - bits});
}

/// The value of `op` from pointwise ops. `read` gives a parameter for each of `codes`.
Tensor dequantizePointwise(DequantizeOp op, Tensor codes, function_ref<Tensor(Tensor)> read) {
  Quantization quantization = op.getQuantization();
  DType exact = isFloat(quantization.zero.dtype()) ? DType::F32 : DType::I32;
  Tensor steps = convert(lowBits(codes, quantization.bits), exact);
  if (quantization.zero.uniformValue() != 0.0)
    steps = steps - convert(read(quantization.zero), exact);
  steps = convert(steps, dtypeOf(op));
  bool isScaled = quantization.scale && quantization.scale.uniformValue() != 1.0;
  return isScaled ? steps * read(quantization.scale) : steps;
}

} // namespace

Tensor quantizeToBytes(Tensor x, const Quantization &quantization) {
  return make<QuantizeOp>(x, quantization, quantization.zero.dtype());
}

Tensor dequantizeBytes(Tensor codes, const Quantization &quantization) {
  return make<DequantizeOp>(codes, quantization, DType::F32);
}

Tensor centredBytes(Tensor codes, Tensor zero) {
  return make<DequantizeOp>(codes, {.scale = {}, .zero = zero}, DType::I32);
}

std::optional<Quantization> dequantizationOf(Tensor x) {
  auto op = valueOf(x).getDefiningOp<DequantizeOp>();
  return op && op.getScale() ? std::optional(op.getQuantization()) : std::nullopt;
}

Tensor repeatBlocks(Tensor parameter, ArrayRef<int64_t> blocks, ArrayRef<Dim> shape) {
  for (auto [axis, block] : llvm::enumerate(blocks)) {
    if (block == 1 || parameter.count() == 1 || parameter.dim(axis) == 1)
      continue;
    Dims merged = parameter.shape();
    Dims split = merged;
    split.insert(split.begin() + axis + 1, block);
    merged[axis] = merged[axis] * block;
    Tensor repeated = broadcastTo(unsqueeze(parameter, axis + 1), split);
    parameter = slice(reshape(repeated, merged), axis, 0, shape[axis]);
  }
  return parameter;
}

Quantization QuantizeOp::getQuantization() { return quantizationOf(*this); }
Quantization DequantizeOp::getQuantization() { return quantizationOf(*this); }

Tensor QuantizeOp::expand() {
  auto [scale, zero, blocks, bits] = getQuantization();
  Tensor steps = tensorOf(getInput());
  if (scale.uniformValue() != 1.0)
    steps = steps / repeatBlocks(scale, blocks, shapeOf(*this));
  steps = map(Function::Round, {steps});
  if (zero.uniformValue() != 0.0)
    steps = steps + convert(repeatBlocks(zero, blocks, shapeOf(*this)), DType::F32);
  if (bits < 8) {
    int least = isSigned(zero.dtype()) ? -(1 << (bits - 1)) : 0;
    steps = minimum(maximum(steps, least), least + (1 << bits) - 1);
  }
  return convert(steps, dtypeOf(*this));
}

Tensor DequantizeOp::expand() {
  return dequantizePointwise(*this, tensorOf(getCodes()), [&](Tensor parameter) {
    return repeatBlocks(parameter, getQuantization().blocks, shapeOf(*this));
  });
}

Tensor DequantizeOp::buildElement(Index index) {
  Dims block(index);
  for (auto [position, size] : llvm::zip(block, getQuantization().blocks))
    position = floorDiv(position, size);
  return dequantizePointwise(*this, tensorOf(getCodes()).at(index), [&](Tensor parameter) {
    Dims own = block;
    for (auto [position, size] : llvm::zip_equal(own, parameter.shape()))
      position = size == 1 ? Dim(0) : position;
    return parameter.at(own);
  });
}

} // namespace tenon
