#include "frontend/ops/Quantization.h"
#include "frontend/onnx/Rules.h"
#include "frontend/onnx/Windows.h"
#include "frontend/ops/Arithmetic.h"
#include "frontend/ops/Convolution.h"
#include "frontend/ops/NarrowTypes.h"
#include "frontend/ops/Products.h"
#include "frontend/ops/Shapes.h"

namespace tenon::onnx {
namespace {

/// A scale or a zero point, shaped to broadcast to the blocks of `x`: one for all, for each
/// position on `axis`, or for each block along it.
Tensor spread(Tensor parameter, Tensor x, int64_t axis, int64_t blockSize = 0) {
  if (!parameter)
    return {};
  if (parameter.count() == Dim(1))
    return reshape(parameter, {});
  axis = x.axis(axis);
  if (blockSize <= 0) {
    check(parameter.rank() == 1, "{0} must be a scalar or a vector, as there are no blocks",
          parameter);
    return alignAt(parameter, axis, x.rank());
  }
  return withShape(parameter, replaced(x.shape(), axis, ceilDiv(x.dim(axis), blockSize)));
}

/// From the inputs and attributes that QuantizeLinear and DequantizeLinear have in common.
Quantization quantizationOf(const Node &node) {
  int64_t axis = node.integer("axis", 1);
  int64_t blockSize = node.integer("block_size", 0);
  Quantization quantization{spread(node[1], node[0], axis, blockSize),
                            spread(node.optional(2), node[0], axis, blockSize)};
  auto hasAxes = [](Tensor parameter) { return parameter && parameter.rank() > 0; };
  if (blockSize > 0 && (hasAxes(quantization.scale) || hasAxes(quantization.zero)))
    quantization.blocks = blocksAlong(node[0], axis, blockSize);
  return quantization;
}

Tensor quantizeLinear(const Node &node) {
  check(!isNarrow(node[0].dtype()), "it cannot quantise {0}", node[0].dtype());
  Quantization quantization = quantizationOf(node);
  Tensor scale = decodeNarrow(quantization.scale);
  Tensor zeroPoint = quantization.zero;
  DType dtype = node.anyDType("output_dtype", zeroPoint ? zeroPoint.dtype() : DType::U8);
  check(!zeroPoint || zeroPoint.dtype() == dtype, "its zero point must have the result's type, {0}",
        dtype);
  DType precision = node.dtype("precision", isFloat(scale.dtype()) ? scale.dtype() : DType::F64);
  quantization.scale = convert(scale, precision);
  return quantize(convert(node[0], precision), quantization, dtype, node.flag("saturate", true));
}

Tensor dequantizeLinear(const Node &node) {
  DType scaleType = node[1].dtype();
  return convert(dequantize(node[0], quantizationOf(node)),
                 node.dtype("output_dtype", isNarrow(scaleType) ? DType::F32 : scaleType));
}

/// A vector that goes with a product's left operand has an entry for each row.
Tensor perRow(Tensor parameter) {
  if (!parameter || parameter.count() == Dim(1))
    return parameter ? reshape(parameter, {}) : parameter;
  return parameter.rank() == 1 ? unsqueeze(parameter, 1) : parameter;
}

Tensor integerProduct(Tensor a, Tensor aZeroPoint, Tensor b, Tensor bZeroPoint) {
  return matrixProduct(centred(a, perRow(aZeroPoint)), centred(b, bZeroPoint));
}

Tensor integerConvolution(const Node &node, Tensor x, Tensor xZeroPoint, Tensor weights,
                          Tensor weightsZeroPoint, Tensor bias) {
  Window window = convolutionWindow(node, x, weights);
  return convolve(centred(x, spread(xZeroPoint, x, 1)),
                  centred(weights, spread(weightsZeroPoint, weights, 0)), bias, window,
                  node.positive("group", 1));
}

/// Ends a QLinear op, whose inputs 6 and 7 are its result's scale and zero point.
Tensor requantize(const Node &node, Tensor sums, Tensor leftScale, Tensor rightScale) {
  Tensor factor = widen(leftScale) * widen(rightScale) / widen(perRow(node[6]));
  return quantizeSteps(convert(sums, factor.dtype()) * factor, perRow(node[7]), node[7].dtype());
}

} // namespace

void addQuantizationRules(Rules &rules) {
  for (std::string domain : {"", "com.microsoft."}) {
    rules.add(domain + "QuantizeLinear", quantizeLinear).acceptsNarrow = true;
    rules.add(domain + "DequantizeLinear", dequantizeLinear).acceptsNarrow = true;
  }
  rules.add("DynamicQuantizeLinear", [](const Node &node) {
    Quantized x = quantizeDynamically(node[0]);
    return Values{x.values, x.scale, x.zeroPoint};
  });
  rules.add("MatMulInteger", [](const Node &node) {
    return integerProduct(node[0], node.optional(2), node[1], node.optional(3));
  });
  rules.add("ConvInteger", [](const Node &node) {
    return integerConvolution(node, node[0], node.optional(2), node[1], node.optional(3), {});
  });
  rules.add("QLinearMatMul", [](const Node &node) {
    return requantize(node, integerProduct(node[0], node[2], node[3], node[5]), perRow(node[1]),
                      node[4]);
  });
  rules.acceptNarrow({"QLinearMatMul"});
  rules.add("QLinearConv", [](const Node &node) {
    Tensor sums = integerConvolution(node, node[0], node[2], node[3], node[5], node.optional(8));
    return requantize(node, sums, node.scalar(1), spread(node[4], sums, 1));
  });
}

} // namespace tenon::onnx
