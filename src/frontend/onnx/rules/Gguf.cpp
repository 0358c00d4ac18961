// GGUF's block formats. Each function takes `[blocks, bytes]` and gives `[blocks, elements]`.

#include "frontend/onnx/Rules.h"
#include "frontend/ops/Arithmetic.h"
#include "frontend/ops/NarrowTypes.h"
#include "frontend/ops/Quantization.h"
#include "frontend/ops/Shapes.h"

namespace tenon::onnx {
namespace {

Tensor real(Tensor x) { return convert(x, DType::F32); }
Tensor bytesAt(Tensor blocks, int64_t first, int64_t count) {
  return slice(blocks, 1, first, count);
}

Tensor halfAt(Tensor blocks, int64_t first) {
  auto part = [&](int64_t offset) {
    return convert(bytesAt(blocks, first + offset, 1), DType::U16);
  };
  return real(bitcast(part(0) | shiftLeft(part(1), 8), DType::F16));
}

/// Codes of `width` bits. Each run of bytes has its lowest fields first, then its next, and so on.
Tensor planes(Tensor bytes, int64_t width, int64_t run) {
  Tensor runs = splitAxis(bytes, 1, {floorDiv(bytes.dim(1), run), 1, run});
  Tensor shifts = unsqueeze(convert(iota(8 / width) * width, DType::U8), 1);
  return mergeAxes(shiftRight(runs, shifts) & ((1 << width) - 1), 1, 4);
}

Tensor nibblesAt(Tensor blocks, int64_t first) { return planes(bytesAt(blocks, first, 16), 4, 16); }

Tensor fiveBitsAt(Tensor blocks, int64_t first) {
  return nibblesAt(blocks, first + 4) | shiftLeft(unpackBits(bytesAt(blocks, first, 4), 1, 32), 4);
}

Tensor signedAt(Tensor blocks, int64_t first, int64_t count) {
  return bitcast(bytesAt(blocks, first, count), DType::I8);
}

/// The zero point is in the middle of the codes' range. Each scale serves an equal share of them.
Tensor symmetric(Tensor codes, int64_t bits, Tensor scales) {
  Tensor zero = scalar(isSigned(codes.dtype()) ? 0 : 1 << (bits - 1), codes.dtype());
  int64_t share = floorDiv(codes.dim(1), scales.dim(1)).offset();
  return dequantizeBytes(codes, {scales, zero, {1, share}, bits});
}

Tensor nonLinear(Tensor blocks) {
  Array levels = Array::ofIntegers(
      DType::F32, {16}, {-127, -104, -83, -65, -49, -35, -22, -10, 1, 13, 25, 38, 53, 69, 89, 113});
  return halfAt(blocks, 0) * gather(constant(levels), nibblesAt(blocks, 2), 0);
}

Tensor microscaled(Tensor blocks) {
  Tensor scale = map(Function::Pow, {2, convert(bytesAt(blocks, 0, 1), DType::F64) - 127});
  return real(scale * convertAny(bitcast(nibblesAt(blocks, 1), DType::F4E2M1), DType::F64));
}

/// `codes * scales - minima`, where each scale and minimum serves an equal share of the codes.
Tensor bySubblock(Tensor codes, Tensor scales, Tensor minima) {
  Dim share = floorDiv(codes.dim(1), scales.dim(1));
  return codes * repeatEach(scales, 1, share) - repeatEach(minima, 1, share);
}

Tensor twoBitSuperblock(Tensor blocks) {
  Tensor scales = bytesAt(blocks, 0, 16);
  return bySubblock(real(planes(bytesAt(blocks, 16, 64), 2, 32)),
                    halfAt(blocks, 80) * real(scales & 15),
                    halfAt(blocks, 82) * real(shiftRight(scales, 4)));
}

Tensor fourBitSuperblock(Tensor blocks) {
  // Eight 6-bit numbers: four whole, and four made of a nibble and the spare bits of the others.
  auto sixBits = [&](int64_t first, Tensor nibbles) {
    Tensor whole = bytesAt(blocks, first, 4);
    return real(concat({whole & 63, nibbles | shiftLeft(shiftRight(whole, 6), 4)}, 1));
  };
  Tensor rest = bytesAt(blocks, 12, 4);
  return bySubblock(real(planes(bytesAt(blocks, 16, 128), 4, 32)),
                    halfAt(blocks, 0) * sixBits(4, rest & 15),
                    halfAt(blocks, 2) * sixBits(8, shiftRight(rest, 4)));
}

Tensor sixBitSuperblock(Tensor blocks) {
  Tensor codes = planes(bytesAt(blocks, 0, 128), 4, 64) |
                 shiftLeft(planes(bytesAt(blocks, 128, 64), 2, 32), 4);
  return symmetric(codes, 6, halfAt(blocks, 208) * real(signedAt(blocks, 192, 16)));
}

struct Format {
  int64_t elements;
  int64_t bytes;
  Tensor (*decode)(Tensor blocks);
};

Tensor dequantizePacked(const Node &node) {
  check(node.has("format"), "the attribute 'format' is missing");
  auto format = node.choice<Format>(
      "format",
      {{"gguf:q4_0",
        {32, 18, [](Tensor x) { return symmetric(nibblesAt(x, 2), 4, halfAt(x, 0)); }}},
       {"gguf:q4_1",
        {32, 20, [](Tensor x) { return halfAt(x, 0) * real(nibblesAt(x, 4)) + halfAt(x, 2); }}},
       {"gguf:q5_0",
        {32, 22, [](Tensor x) { return symmetric(fiveBitsAt(x, 2), 5, halfAt(x, 0)); }}},
       {"gguf:q5_1",
        {32, 24, [](Tensor x) { return halfAt(x, 0) * real(fiveBitsAt(x, 4)) + halfAt(x, 2); }}},
       {"gguf:q8_0",
        {32, 34, [](Tensor x) { return symmetric(signedAt(x, 2, 32), 8, halfAt(x, 0)); }}},
       {"gguf:q8_1",
        {32, 36, [](Tensor x) { return symmetric(signedAt(x, 4, 32), 8, halfAt(x, 0)); }}},
       {"gguf:iq4_nl", {32, 18, nonLinear}},
       {"gguf:mxfp4", {32, 17, microscaled}},
       {"gguf:q2_k", {256, 84, twoBitSuperblock}},
       {"gguf:q4_k", {256, 144, fourBitSuperblock}},
       {"gguf:q6_k", {256, 210, sixBitSuperblock}}});
  check(node[0].dtype() == DType::U8, "its input must be bytes");
  Sizes shape = node.integers("shape");
  check(!shape.empty() && shape.back() % format.elements == 0,
        "the last size of 'shape' must be a multiple of {0}", format.elements);
  Tensor blocks = splitAxis(node.ranked(0, 1), 0, {countOf(shape) / format.elements, format.bytes});
  return convert(reshape(format.decode(blocks), dimsOf(shape)),
                 node.dtype("output_dtype", DType::F32));
}

} // namespace

void addGgufRules(Rules &rules) { rules.add("DequantizePacked", dequantizePacked); }

} // namespace tenon::onnx
