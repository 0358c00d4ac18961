#include "cpu/kernels/gemm/PanelReader.h"

#include "cpu/codegen/Conversions.h"
#include "tenon/abi.h"

#include <bit>

namespace tenon::cpu {

PanelFormat::PanelFormat(DotOp dot)
    : values(dtypeOf(dot.getRight())), isInt4(dot.getSpec().isInt4), hasZeros(dot.getZero()),
      scales(dot.getScale() ? std::optional(dtypeOf(dot.getScale())) : std::nullopt),
      groupSize(dot.getGroupSize().value_or(0)) {}

int64_t PanelFormat::lineBytes() const { return panelWidth * bytesOf(values) / (isInt4 ? 2 : 1); }

std::string PanelFormat::name() const {
  std::string name = isInt4 ? "u4" : nameOf(values).str();
  return scales ? format("{0}.by{1}.{2}", name, groupSize, *scales) : name;
}

Val PanelReader::load(Val pointer, DType dtype) {
  return fromStorage(
      code.load(llvm::FixedVectorType::get(storageType(code, dtype), panelWidth), pointer), dtype);
}

Val PanelReader::groupAt(Val start, DType dtype, Val group) {
  return code.at(start, code.getInt8Ty(), group * (panelWidth * bytesOf(dtype)));
}

Val PanelReader::lineAt(Val k) {
  return code.at(panel.values, code.getInt8Ty(), k * format.lineBytes());
}

int64_t PanelReader::linesInRead() const { return format.isInt4 ? nibblesInWord : 1; }

void PanelReader::fetchAhead(Val k, int64_t count) {
  // On Zen 4, the first level gives a third more than the second.
  for (int64_t offset = 0; offset < count * format.lineBytes(); offset += TENON_ALIGNMENT)
    code.prefetch(code.atByte(lineAt(k), bytesAhead + offset), /*level=*/1);
}

PanelPointers PanelReader::next(Val depth) {
  if (!format.scales)
    return {lineAt(depth), panel.zeros, panel.scales};
  Val groups = ceilQuotient(depth, format.groupSize);
  return {lineAt(depth), groupAt(panel.zeros, DType::U8, groups),
          groupAt(panel.scales, *format.scales, groups)};
}

Vals PanelReader::forEachGroup(Val begin, Val end, ArrayRef<Val> carried,
                               function_ref<Vals(Val, Val, ArrayRef<Val>)> body) {
  if (!format.scales)
    return body(begin, end, carried);
  DType scales = *format.scales;
  int64_t size = format.groupSize;
  constexpr int64_t groupsAhead = 16;
  return code.loop(
      quotient(begin, size), ceilQuotient(end, size), 1, carried,
      [&](Val group, ArrayRef<Val> before) {
        groupScale = load(groupAt(panel.scales, scales, group), scales);
        code.prefetch(groupAt(panel.scales, scales, group + groupsAhead), /*level=*/1);
        if (format.hasZeros) {
          groupZero = emitConvert(load(groupAt(panel.zeros, DType::U8, group), DType::U8),
                                  DType::U8, DType::F32);
          code.prefetch(groupAt(panel.zeros, DType::U8, group + groupsAhead), /*level=*/1);
        }
        return body(atLeast(group * size, begin), atMost(group * size + size, end), before);
      });
}

/// The bits of `mask` go into a float whose last place there is worth 1, so that one subtraction
/// both converts the code and takes off its zero point.
Val PanelReader::centred(Val codes, int64_t mask) {
  float base = std::ldexp(1.0F, 23 - std::countr_zero(static_cast<uint64_t>(mask)));
  Val shifted = ((codes & mask) | std::bit_cast<int32_t>(base)).bitcast(code.getFloatTy());
  return shifted - (groupZero + base);
}

Vals PanelReader::read(Val k, int64_t offset) {
  Val line = code.atByte(lineAt(k), offset * format.lineBytes());
  if (!format.hasZeros)
    return {emitConvert(load(line, format.values), format.values, DType::F32)};
  if (!format.isInt4)
    return {centred(emitConvert(load(line, DType::U8), DType::U8, DType::I32), 0xff)};
  // A float has room for only the lower half of a word.
  Val words = load(line, DType::I32);
  Vals lines;
  for (int shift : {0, 4})
    for (int byte : llvm::seq(4))
      lines.push_back(centred(byte < 2 ? words : words >> 16, 0xf << (byte % 2 * 8 + shift)));
  return lines;
}

void forEachPanel(const PanelFormat &format, const PanelPointers &first, Val depth, Val width,
                  function_ref<void(PanelReader &, Val)> visit) {
  Code &code = width.code();
  code.loop(code.word(0), width, panelWidth, {first.values, first.zeros, first.scales},
            [&](Val column, ArrayRef<Val> starts) {
              PanelReader reader(format, {starts[0], starts[1], starts[2]});
              visit(reader, column);
              auto [values, zeros, scales] = reader.next(depth);
              return Vals{values, zeros, scales};
            });
}

void widenPanels(EmitContext &context, const PanelFormat &format, const PanelPointers &first,
                 Val depth, Val width, Val begin, Val end, Val widened, Val panelStride) {
  Vals arguments = {first.values, first.zeros, first.scales, depth,      width,
                    begin,        end,         widened,      panelStride};
  context.callShared("widen." + format.name(), arguments, [&](Code &code, ArrayRef<Val> given) {
    Val depth = given[3], width = given[4], begin = given[5], end = given[6];
    Val widened = given[7], panelStride = given[8];
    auto widen = [&](PanelReader &reader, Val column) {
      Val target = code.atFloat(widened, quotient(column, panelWidth) * panelStride);
      reader.forEachGroup(begin, end, {}, [&](Val from, Val to, ArrayRef<Val>) {
        code.loop(from, to, reader.linesInRead(), [&](Val k) {
          for (auto [offset, line] : llvm::enumerate(reader.read(k)))
            code.store(reader.scale() ? line * reader.scale() : line,
                       code.atFloat(target, (k - begin + offset) * panelWidth));
        });
        return Vals();
      });
    };
    forEachPanel(format, {given[0], given[1], given[2]}, depth, width, widen);
  });
}

} // namespace tenon::cpu
