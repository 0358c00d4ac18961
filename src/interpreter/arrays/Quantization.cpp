#include "interpreter/arrays/Arrays.h"
#include "interpreter/arrays/Elements.h"

namespace tenon::arrays {
namespace {

/// The scale or zero point of each element of `shape`.
Array repeatBlocks(Array parameter, Numbers blocks, Numbers shape) {
  for (auto [axis, block] : llvm::enumerate(blocks)) {
    Sizes sizes(parameter.shape());
    if (sizes[axis] <= 1)
      continue;
    Sizes split = sizes;
    auto *inner = split.insert(split.begin() + axis + 1, 1);
    parameter = reshape(parameter, split);
    *inner = block;
    sizes[axis] *= block;
    parameter = reshape(broadcast(parameter, split), sizes);
    sizes[axis] = shape[axis];
    parameter = slice(parameter, Sizes(sizes.size(), 0), Sizes(sizes.size(), 1), sizes);
  }
  return broadcast(parameter, shape);
}

Array apply(Function function, const Array &x, const Array &parameter, Numbers blocks) {
  return map(function, {x, repeatBlocks(convert(parameter, x.dtype()), blocks, x.shape())},
             x.dtype());
}

/// The least code of `bits` bits.
int leastCode(DType dtype, int64_t bits) { return isSigned(dtype) ? -(1 << (bits - 1)) : 0; }

} // namespace

Array quantize(const Array &x, const Array &scale, const Array &zero, Numbers blocks,
               int64_t bits) {
  Array steps = map(Function::Round, apply(Function::Div, x, scale, blocks), DType::F32);
  int least = leastCode(zero.dtype(), bits), greatest = least + (1 << bits) - 1;
  return mapElements<float>(
      apply(Function::Add, steps, zero, blocks), zero.dtype(), [=](float code) {
        return static_cast<uint8_t>(
            std::isnan(code) ? 0 : int(std::clamp<float>(code, least, greatest)));
      });
}

Array dequantize(const Array &codes, const Array *scale, const Array &zero, Numbers blocks,
                 int64_t bits) {
  int least = leastCode(codes.dtype(), bits), mask = (1 << bits) - 1;
  Array steps = mapElements<uint8_t>(codes, DType::I32,
                                     [=](uint8_t code) { return ((code - least) & mask) + least; });
  steps = apply(Function::Sub, isFloat(zero.dtype()) ? convert(steps, DType::F32) : steps, zero,
                blocks);
  if (!scale)
    return steps;
  steps = convert(steps, DType::F32);
  return apply(Function::Mul, steps, *scale, blocks);
}

} // namespace tenon::arrays
