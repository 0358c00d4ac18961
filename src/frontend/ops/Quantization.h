/// Linear quantisation. Scales and zero points broadcast, and a zero point may be absent.

#pragma once

#include "core/Quantization.h"

namespace tenon {

/// The block sizes of `x` where only `axis` has blocks.
Sizes blocksAlong(Tensor x, int64_t axis, int64_t size);

/// `x - zeroPoint`, exactly: as i32 for integers, and as f32 for narrow floats.
Tensor centred(Tensor x, Tensor zeroPoint);

/// Has the dtype of the scale, or f32 if that is narrower.
Tensor dequantize(Tensor x, Quantization quantization);

/// `x / scale`, rounded and moved into `dtype`. An integer type always saturates.
Tensor quantize(Tensor x, Quantization quantization, DType dtype, bool saturates = true);
/// The same for values that have been divided by their scale.
Tensor quantizeSteps(Tensor steps, Tensor zeroPoint, DType dtype);

struct Quantized {
  Tensor values;
  Tensor scale;
  Tensor zeroPoint;
};
/// As u8, with one scale that spans the values and 0.
Quantized quantizeDynamically(Tensor x);

/// The first `count` codes of `width` bits along the last axis of the unsigned `words`, lowest
/// bits first. They have an unsigned dtype that is wide enough.
Tensor unpackBits(Tensor words, int64_t width, Dim count);
/// The inverse of `unpackBits`.
Tensor packBits(Tensor codes, int64_t width, DType wordType);

} // namespace tenon
