// The ops that ONNX Runtime's quantisers write.

#include "frontend/onnx/Rules.h"
#include "frontend/ops/Arithmetic.h"
#include "frontend/ops/Indexing.h"
#include "frontend/ops/NarrowTypes.h"
#include "frontend/ops/Products.h"
#include "frontend/ops/Quantization.h"
#include "frontend/ops/Shapes.h"
#include "frontend/ops/Slicing.h"

namespace tenon::onnx {
namespace {

/// The input at `position`, whose scale and zero point follow it.
Tensor realInput(const Node &node, size_t position) {
  return dequantize(node[position], {node.scalar(position + 1), node.optionalScalar(position + 2)});
}

/// `x` by the scale at `position`, and the zero point after it.
Tensor quantizeBy(const Node &node, size_t position, Tensor x, DType dtype) {
  return quantize(x, {node.scalar(position), node.optionalScalar(position + 1)}, dtype);
}

/// As `quantizeBy`, but the zero point is added before the rounding, which decides ties otherwise.
/// ONNX Runtime's kernels differ in this.
Tensor quantizeWithZeroPointFirst(const Node &node, size_t position, Tensor x) {
  Tensor steps = x / node.scalar(position);
  if (Tensor zeroPoint = node.optionalScalar(position + 1))
    steps = steps + convert(zeroPoint, steps.dtype());
  return quantizeSteps(steps, {}, node[0].dtype());
}

template <Function function> Tensor quantizedArithmetic(const Node &node) {
  return quantizeWithZeroPointFirst(node, 6,
                                    map(function, {realInput(node, 0), realInput(node, 3)}));
}

/// A standard op of one input, on its real values.
Tensor applyToReals(const Node &node, StringRef op) {
  Tensor x = realInput(node, 0);
  return node.flag("channels_last") ? channelsLast(node.applyAs(op, channelsFirst(x)))
                                    : node.applyAs(op, x);
}

Tensor quantizedAveragePool(const Node &node) {
  Tensor y = applyToReals(node, "AveragePool");
  // A window over the whole image goes to the kernel of the global pool.
  SmallVector<Condition> isGlobal;
  int64_t first = node.flag("channels_last") ? 1 : 2;
  for (auto [axis, taps] : llvm::enumerate(node.integers("kernel_shape")))
    isGlobal.append({eq(node[0].dim(first + axis), taps), eq(y.dim(first + axis), 1)});
  return where(holds(isGlobal), quantizeBy(node, 3, y, node[0].dtype()),
               quantizeWithZeroPointFirst(node, 3, y));
}

Tensor quantizedSoftmax(const Node &node) {
  // ONNX Runtime gives 1 a whole number of steps.
  return quantizeSteps(applyToReals(node, "Softmax") * floor(1 / node.scalar(3)),
                       node.optionalScalar(4), node[0].dtype());
}

Tensor quantizedConcat(const Node &node) {
  Values parts;
  for (size_t position = 2; position < node.inputs.size(); position += 3)
    parts.push_back(realInput(node, position));
  return quantizeBy(node, 0, node.applyAs("Concat", parts), node[2].dtype());
}

Tensor quantizedWhere(const Node &node) {
  return quantizeBy(node, 7, where(node[0], realInput(node, 1), realInput(node, 4)),
                    node[1].dtype());
}

Tensor scaleProduct(Tensor sums, Tensor scale, Tensor bias) {
  Tensor result = convert(sums, scale.dtype()) * scale;
  return bias ? result + bias : result;
}

Tensor matMulIntegerToFloat(const Node &node) {
  Tensor sums =
      node.applyAs("MatMulInteger", {node[0], node[1], node.optional(4), node.optional(5)});
  return scaleProduct(sums, node[2] * node[3], node.optional(6));
}

Tensor dynamicQuantizeMatMul(const Node &node) {
  Quantized a = quantizeDynamically(node[0]);
  Tensor sums = node.applyAs("MatMulInteger", {a.values, node[1], a.zeroPoint, node.optional(3)});
  return scaleProduct(sums, a.scale * node[2], node.optional(4));
}

Tensor quantizedGemm(const Node &node) {
  auto operand = [&](size_t position, StringRef flag) {
    return node.flag(flag) ? transposed(node.ranked(position, 2)) : node.ranked(position, 2);
  };
  Tensor sums =
      node.applyAs("MatMulInteger", {operand(0, "transA"), operand(3, "transB"), node[2], node[5]});
  if (Tensor bias = node.optional(6))
    sums = sums + broadcastTo(bias, sums.shape());
  Tensor scale = scaled(node.scalar(1), node.real("alpha", 1)) * node[4];
  if (!node.optional(7))
    return scaleProduct(sums, scale, {});
  return quantizeSteps(scaleProduct(sums, scale / node.scalar(7), {}), node.scalar(8),
                       node[8].dtype());
}

Tensor matMulNBits(const Node &node) {
  int64_t depth = node.positive("K");
  int64_t columns = node.positive("N");
  int64_t bits = node.positive("bits", 4);
  int64_t blockSize = node.positive("block_size");
  check(bits <= 8, "its codes cannot have {0} bits", bits);
  check(!node.flag("weight_prepacked"),
        "the attribute 'weight_prepacked' says that its codes are laid out for a GPU, which is not "
        "supported; quantise the model without that");
  // It only allows less precision.
  node.ignore({"accuracy_level"});
  int64_t blocks = (depth + blockSize - 1) / blockSize;
  auto rowsOf = [&](Tensor x) { return reshapeInferring(x, {columns, -1}, false); };
  Tensor codes = unpackBits(rowsOf(node[1]), bits, depth);
  // With `g_idx`, each code names its block.
  Tensor groups = node.optional(4);
  auto parameter = [&](Tensor perBlock) {
    perBlock = withShape(perBlock, {columns, blocks});
    if (!groups)
      return perBlock;
    return gather(perBlock, notNegative(sliceClamped(flatten(groups), 0, 0, depth, 1), "group"), 1);
  };

  Tensor zeroPoints = node.optional(3);
  if (!zeroPoints)
    zeroPoints = scalar(1 << (bits - 1), DType::U8);
  else if (isFloat(zeroPoints.dtype()))
    zeroPoints = parameter(convert(rowsOf(zeroPoints), DType::F32));
  else
    zeroPoints = parameter(convert(unpackBits(rowsOf(zeroPoints), bits, blocks), DType::U8));
  Tensor scales = parameter(convert(rowsOf(node[2]), DType::F32));
  Tensor weights = dequantizeBytes(convert(codes, DType::U8),
                                   {scales, zeroPoints, {1, groups ? 1 : blockSize}, bits});
  weights = convert(weights, node[0].dtype());
  Tensor result = matrixProduct(node[0], transposed(weights));
  return node.optional(5) ? result + node[5] : result;
}

/// The weights of the `bitsandbytes` library: four bits choose a level, the high ones first.
Tensor matMulBnb4(const Node &node) {
  static constexpr double floatLevels[] = {0,        1.0 / 192, 2.0 / 3,  1,          1.0 / 3,  0.5,
                                           1.0 / 6,  0.25,      -0.0,     -1.0 / 192, -2.0 / 3, -1,
                                           -1.0 / 3, -0.5,      -1.0 / 6, -0.25};
  static constexpr double normalLevels[] = {
      -1,        -0.6961928, -0.52507305, -0.39491749, -0.28444138, -0.18477343, -0.09105004, 0,
      0.0795803, 0.1609302,  0.2461123,   0.33791524,  0.44070983,  0.562617,    0.72295684,  1};
  Dims shape{node.positive("N"), node.positive("K")};
  Dim count = product(shape);
  int64_t blockSize = node.positive("block_size");
  Tensor bytes = withShape(flatten(node[1]), ceilDiv(count, 2));
  Tensor codes = unpackBits(shiftRight(bytes, 4) | shiftLeft(bytes, 4), 4, count);
  int64_t type = node.integer("quant_type", 0);
  check(type == 0 || type == 1, "the attribute 'quant_type' is {0}, and must be 0 or 1", type);
  node.ignore({"training_mode"});
  Array levels = Array::ofReals(DType::F32, {16}, type == 1 ? normalLevels : floatLevels);
  Tensor scales = withShape(convert(flatten(node[2]), DType::F32), ceilDiv(count, blockSize));
  Tensor weights =
      gather(constant(levels), codes, 0) * slice(repeatEach(scales, 0, blockSize), 0, 0, count);
  weights = reshape(convert(weights, node[0].dtype()), shape);
  return matrixProduct(node[0], node.flag("transB", true) ? transposed(weights) : weights);
}

/// Gathers first, so that the table stays quantised. An index outside it gives zeros.
Tensor gatherBlockQuantized(const Node &node) {
  Tensor table = node[0];
  int64_t axis = table.axis(node.integer("gather_axis", 0));
  int64_t blockAxis = table.axis(node.integer("quantize_axis", 1));
  int64_t blockSize = node.positive("block_size", 128);
  int64_t bits = node.positive("bits", 4);
  bool isPacked = table.dtype() == DType::U8;
  check(!isPacked || (8 % bits == 0 && axis != table.rank() - 1),
        "it cannot gather codes of {0} bits along axis {1}", bits, axis);
  Dims shape = table.shape();
  if (isPacked)
    shape.back() = shape.back() * (8 / bits);
  Dims blocks = replaced(shape, blockAxis, ceilDiv(shape[blockAxis], blockSize));

  Tensor indices = convert(flatten(node[1]), DType::I64);
  indices = where(indices < 0, indices + fromDim(shape[axis]), indices);
  Tensor isInside = (indices >= 0) & (indices < fromDim(shape[axis]));
  indices = where(isInside, indices, 0);
  auto take = [&](Tensor x, Tensor rows, Dim width) {
    x = gather(x, rows, axis);
    return x.dtype() == DType::U8 ? unpackBits(x, bits, width) : x;
  };
  auto parameter = [&](Tensor perBlock) {
    return take(perBlock, axis == blockAxis ? indices / blockSize : indices, blocks.back());
  };
  Tensor zeroPoints;
  if (Tensor given = node.optional(3))
    zeroPoints = parameter(
        withShape(given, isPacked ? replaced(blocks, table.rank() - 1, given.dim(-1)) : blocks));
  else if (isPacked)
    zeroPoints = scalar(1 << (bits - 1), DType::U8);
  Tensor rows = dequantize(take(table, indices, shape.back()),
                           {parameter(broadcastTo(node[2], blocks)), zeroPoints,
                            blocksAlong(table, blockAxis, axis == blockAxis ? 1 : blockSize),
                            isPacked ? bits : 8});
  rows = where(alignAt(isInside, axis, table.rank()), rows, 0);
  return splitAxis(convert(rows, node[2].dtype()), axis, node[1].shape());
}

} // namespace

void addFusedQuantizationRules(Rules &rules) {
  rules.add("com.microsoft.QLinearAdd", quantizedArithmetic<Function::Add>);
  rules.add("com.microsoft.QLinearMul", quantizedArithmetic<Function::Mul>);
  for (std::string op : {"Sigmoid", "LeakyRelu", "GlobalAveragePool"})
    rules.add("com.microsoft.QLinear" + op, [op](const Node &node) {
      return quantizeBy(node, 3, applyToReals(node, op), node[0].dtype());
    });
  rules.add("com.microsoft.QLinearAveragePool", quantizedAveragePool);
  rules.add("com.microsoft.QLinearSoftmax", quantizedSoftmax);
  rules.add("com.microsoft.QLinearConcat", quantizedConcat);
  rules.add("com.microsoft.QLinearWhere", quantizedWhere);
  rules.add("com.microsoft.QGemm", quantizedGemm);
  rules.add("com.microsoft.MatMulIntegerToFloat", matMulIntegerToFloat);
  rules.add("com.microsoft.DynamicQuantizeMatMul", dynamicQuantizeMatMul);
  rules.add("com.microsoft.MatMulNBits", matMulNBits);
  rules.add("com.microsoft.MatMulBnb4", matMulBnb4);
  rules.add("com.microsoft.GatherBlockQuantized", gatherBlockQuantized).acceptsNarrow = true;
}

} // namespace tenon::onnx
