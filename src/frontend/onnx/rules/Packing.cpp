#include "frontend/onnx/Rules.h"
#include "frontend/ops/Quantization.h"
#include "frontend/ops/Reductions.h"
#include "frontend/ops/Shapes.h"
#include "frontend/ops/Slicing.h"

namespace tenon::onnx {
namespace {

/// Codes are the digits of numbers, each of which takes `width` bits.
struct Grouping {
  int64_t radix;
  /// The value of each digit's place.
  Sizes places;
  int64_t width;

  int64_t size() const { return std::ssize(places); }
  Tensor placeValues() const { return convert(integerVector(places), DType::U64); }
};

Grouping groupingOf(const Node &node) {
  check(node.has("bits") != node.has("radix"), "it needs either 'bits' or 'radix'");
  if (node.has("bits")) {
    int64_t bits = node.positive("bits");
    check(bits <= 8, "its codes cannot have {0} bits", bits);
    return {int64_t{1} << bits, {1}, bits};
  }
  Grouping grouping{node.positive("radix")};
  check(grouping.radix >= 2 && grouping.radix <= 256, "its radix must be from 2 to 256");
  int64_t place = 1;
  while (grouping.size() < node.positive("group_size")) {
    grouping.places.push_back(place);
    check(!llvm::MulOverflow(place, grouping.radix, place), "a group does not fit in 63 bits");
  }
  grouping.width = llvm::Log2_64_Ceil(place);
  return grouping;
}

Tensor pack(const Node &node) {
  Grouping grouping = groupingOf(node);
  DType wordType = node.dtype("output_type", DType::U8);
  check(isUnsigned(wordType), "its words must be unsigned");
  int64_t axis = node.integer("axis", -1);
  Tensor x = moveAxis(node[0], axis, -1);
  Dim groups = ceilDiv(x.dim(-1), grouping.size());
  x = splitAxis(padAxis(x, -1, 0, groups * grouping.size() - x.dim(-1)), -1,
                {groups, grouping.size()});
  Tensor numbers = squeeze(sum(convert(x, DType::U64) * grouping.placeValues(), -1), -1);
  return moveAxis(packBits(numbers, grouping.width, wordType), -1, axis);
}

Tensor unpack(const Node &node) {
  Grouping grouping = groupingOf(node);
  int64_t axis = node.integer("axis", -1);
  Dim count = bindSize(node.scalar(1));
  Tensor codes =
      unpackBits(moveAxis(node[0], axis, -1), grouping.width, ceilDiv(count, grouping.size()));
  if (grouping.size() > 1) {
    Tensor shifted = unsqueeze(convert(codes, DType::U64), -1) / grouping.placeValues();
    codes = mergeAxes(map(Function::Rem, {shifted, grouping.radix}), codes.rank() - 1,
                      codes.rank() + 1);
  }
  return moveAxis(convert(slice(codes, -1, 0, count), DType::U8), -1, axis);
}

} // namespace

void addPackingRules(Rules &rules) {
  rules.add("Pack", pack);
  rules.add("Unpack", unpack).sizeInputs = {1};
}

} // namespace tenon::onnx
