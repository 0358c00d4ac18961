/// Products and embeddings that take codes and their scales.

#include "frontend/aten/Promotion.h"
#include "frontend/aten/Rules.h"
#include "frontend/ops/Arithmetic.h"
#include "frontend/ops/NarrowTypes.h"
#include "frontend/ops/Products.h"
#include "frontend/ops/Quantization.h"
#include "frontend/ops/Shapes.h"
#include "frontend/ops/Slicing.h"

namespace tenon::aten {
namespace {

/// The product of the first two arguments, which are float8. Each has one scale, or one for each
/// row or column of the result.
Tensor scaledProduct(const Call &call, Tensor leftScale, Tensor rightScale, Tensor bias,
                     DType dtype) {
  Tensor sums =
      matmul(convertAny(call.ranked(0, 2), DType::F32), convertAny(call.ranked(1, 2), DType::F32));
  for (auto [scale, axis] : {std::pair(leftScale, 0), {rightScale, 1}}) {
    check(scale.dtype() == DType::F32 && (scale.rank() < 2 || scale.dim(1 - axis) == 1),
          "scales for blocks are not supported, and it has {0}", scale);
    sums = sums * broadcastTo(alignAt(flatten(scale), axis, 2), sums.shape());
  }
  return castTo(bias ? sums + convert(flatten(bias), DType::F32) : sums, dtype);
}

Tensor scaledProductByRecipes(const Call &call) {
  constexpr int64_t rowWise = 1;
  auto scaleAt = [&](size_t position) {
    Sizes recipes = call.integers(position + 1);
    Tensors scales = call.tensors(position);
    check(scales.size() == 1 && recipes.size() == 1 && recipes[0] <= rowWise,
          "only tensor-wise and row-wise scales are supported");
    return scales[0];
  };
  Sizes summed = call.integers(10);
  check(summed.empty() || normalizeAxes(summed, 2) == Axes{1, 0},
        "it must sum over the columns of the first matrix and the rows of the second");
  return scaledProduct(call, scaleAt(2), scaleAt(5), call.optional(8),
                       call.dtype(9, call[0].dtype()));
}

Tensor productWithBytes(const Call &call) {
  Tensor weights = dequantize(call.ranked(1, 2), {unsqueeze(call.ranked(2, 1), 1), {}});
  return convert(matmul(widen(call.ranked(0, 2)), transposed(weights)), call[0].dtype());
}

/// The signed codes of `bits` that `bytes` pack. Those of 4 bits have the high half first.
Tensor unpackedCodes(Tensor bytes, int64_t bits) {
  if (bits == 8)
    return bytes;
  if (bits == 4)
    bytes = shiftLeft(bytes, 4) | shiftRight(bytes, 4);
  return convert(unpackBits(bytes, bits, bytes.dim(-1) * (8 / bits)), DType::I8) -
         (1 << (bits - 1));
}

/// From the arguments `table, scales, zero points, two limits, indices, dtype`. Only the chosen
/// rows are dequantised, so the table is stored as it is.
Tensor embedding(const Call &call, int64_t bits) {
  Tensor codes = unpackedCodes(gather(call.ranked(0, 2), call[5], 0), bits);
  auto parameter = [&](size_t position) {
    Tensor rows = gather(mergeAxes(call[position], 1, call[position].rank()), call[5], 0);
    Dim groupSize = divideEvenly(codes.dim(-1), rows.dim(-1), "the width of the table");
    return repeatEach(convert(rows, DType::F32), -1, groupSize);
  };
  Tensor steps = convert(codes, DType::F32);
  if (call.has(2))
    steps = steps - parameter(2);
  return convert(steps * parameter(1), call.dtype(6, call[1].dtype()));
}

} // namespace

void addQuantizedWeightsRules(Rules &rules) {
  auto add = [&](StringRef ops, Rules::Build build) {
    rules.add(ops, Strides::Contiguous, std::move(build));
  };
  add("_scaled_mm", [](const Call &call) {
    check(!call.has(5), "a scale for the result is not supported");
    return scaledProduct(call, call[2], call[3], call.optional(4), call.dtype(6, call[0].dtype()));
  });
  add("_scaled_mm_v2", scaledProductByRecipes);
  add("_weight_int8pack_mm", productWithBytes);
  for (auto [name, bits] : {std::pair("byte", 8), {"4bit", 4}, {"2bit", 2}})
    add(format("::quantized_decomposed.embedding_{0} ::quantized_decomposed.embedding_{0}.dtype",
               name),
        [=](const Call &call) { return embedding(call, bits); });
}

} // namespace tenon::aten
