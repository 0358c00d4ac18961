#include "cpu/kernels/gemm/PanelReader.h"

#include "cpu/codegen/Conversions.h"
#include "tenon/abi.h"

#include "llvm/Analysis/VectorUtils.h"

#include <bit>

namespace tenon::cpu {

PanelFormat::PanelFormat(DotOp dot)
    : values(dtypeOf(dot.getRight())), subByte(dot.getSpec().subByte), hasZeros(dot.getZero()),
      scales(dot.getScale() ? std::optional(dtypeOf(dot.getScale())) : std::nullopt),
      groupSize(dot.getGroupSize().value_or(0)),
      allowsInt16(dot.getArithmetic() == Arithmetic::Int16) {}

int64_t PanelFormat::lineBytes() const {
  return subByte ? panelWidth * subByte->bits / 8 : panelWidth * bytesOf(values);
}

std::string PanelFormat::name() const {
  std::string name = subByte ? format("u{0}", subByte->bits) : nameOf(values).str();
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

void PanelReader::fetchAhead(Val k, int64_t count, int64_t streams) {
  // On Zen 4, the first level gives a third more than the second.
  for (int64_t offset = 0; offset < count * format.lineBytes(); offset += TENON_ALIGNMENT)
    code.prefetch(code.atByte(lineAt(k), bytesAhead / streams + offset), /*level=*/1);
}

PanelPointers PanelReader::after(Val depth, Val panels) {
  if (!format.scales)
    return {lineAt(depth * panels), panel.zeros, panel.scales};
  Val groups = ceilQuotient(depth, format.groupSize) * panels;
  return {lineAt(depth * panels), groupAt(panel.zeros, DType::U8, groups),
          groupAt(panel.scales, *format.scales, groups)};
}

void PanelReader::startGroup(Val group) {
  constexpr int64_t groupsAhead = 16;
  DType scales = format.scales.value_or(DType::F32);
  groupScale = load(groupAt(panel.scales, scales, group), scales);
  code.prefetch(groupAt(panel.scales, scales, group + groupsAhead), /*level=*/1);
  if (!format.hasZeros)
    return;
  groupZero =
      emitConvert(load(groupAt(panel.zeros, DType::U8, group), DType::U8), DType::U8, DType::F32);
  code.prefetch(groupAt(panel.zeros, DType::U8, group + groupsAhead), /*level=*/1);
}

Vals PanelReader::forEachGroup(llvm::MutableArrayRef<PanelReader> readers, Val begin, Val end,
                               ArrayRef<Val> carried, GroupBody body) {
  const PanelFormat &format = readers.front().format;
  if (!format.scales)
    return body(begin, end, carried);
  int64_t size = format.groupSize;
  auto visit = [&](Val group, ArrayRef<Val> before) {
    for (PanelReader &reader : readers)
      reader.startGroup(group);
    return body(atLeast(group * size, begin), atMost(group * size + size, end), before);
  };
  return begin.code().loop(quotient(begin, size), ceilQuotient(end, size), 1, carried, visit);
}

Val PanelReader::largestLine() const {
  if (!format.hasZeros)
    return groupScale.like(-INT8_MIN);
  Val largestCode = groupZero.like(format.subByte ? (1 << format.subByte->bits) - 1 : UINT8_MAX);
  return atLeast(groupZero, largestCode - groupZero);
}

/// The bits of `mask` go into a float whose last place there is worth 1, so that one subtraction
/// both converts the code and takes off its zero point.
Val PanelReader::centred(Val codes, int64_t mask) {
  float base = std::ldexp(1.0F, 23 - std::countr_zero(static_cast<uint64_t>(mask)));
  Val shifted = ((codes & mask) | std::bit_cast<int32_t>(base)).bitcast(code.getFloatTy());
  return shifted - (groupZero + base);
}

Val PanelReader::readBytes(Val k, int64_t offset, int64_t column, unsigned lanes) {
  SubByteCodes form = format.subByte.value_or(SubByteCodes{4});
  auto loadWords = [&](Dim word) {
    return code.load(llvm::FixedVectorType::get(code.getInt32Ty(), lanes),
                     code.atFloat(lineAt(k), code.word(word.offset() * panelWidth + column)));
  };
  auto lowest = [](int64_t bits) { return 0x01010101 * ((int64_t{1} << bits) - 1); };
  int64_t shift = form.shift(offset).offset(), low = form.lowBits(offset).offset();
  Val codes =
      (loadWords(form.firstWord(offset)) >> (shift - low)) & (lowest(form.bits) - lowest(low));
  return low == 0 ? codes : codes | (loadWords(form.lastWord(offset)) & lowest(low));
}

Val PanelReader::readInt16(Val k, int64_t offset) {
  Val line = load(code.atByte(lineAt(k), offset * format.lineBytes()), format.values);
  return emitConvert(line, format.values, DType::I16);
}

Vals PanelReader::read(Val k, int64_t offset) {
  if (format.subByte) {
    // A float has room for only the lower half of a word.
    Val words = readBytes(k, offset, 0, panelWidth), upper = words >> 16;
    return {centred(words, 0xff), centred(words, 0xff00), centred(upper, 0xff),
            centred(upper, 0xff00)};
  }
  Val line = load(code.atByte(lineAt(k), offset * format.lineBytes()), format.values);
  return {format.hasZeros ? centred(emitConvert(line, DType::U8, DType::I32), 0xff)
                          : emitConvert(line, format.values, DType::F32)};
}

/// A word holds two bf16, and each becomes a float in one instruction.
bool PanelReader::readsEvenColumnsFirst() const {
  return format.values == DType::BF16 && code.target().floatsInRegister < panelWidth;
}

Vals PanelReader::readInAnyOrder(Val k, int64_t offset) {
  if (!readsEvenColumnsFirst())
    return read(k, offset);
  Val words = code.load(llvm::FixedVectorType::get(code.getInt32Ty(), panelWidth / 2),
                        code.atByte(lineAt(k), offset * format.lineBytes()));
  return {code.val(llvm::concatenateVectors(code, {words << 16, words & -0x10000}))
              .bitcast(code.getFloatTy())};
}

Val PanelReader::inOrder(Val columns) const {
  if (!readsEvenColumnsFirst())
    return columns;
  return code.val(code.CreateShuffleVector(columns, llvm::createInterleaveMask(panelWidth / 2, 2)));
}

void forEachPanel(const PanelFormat &format, const PanelPointers &first, Val depth, Val width,
                  function_ref<void(PanelReader &, Val)> visit) {
  Code &code = width.code();
  code.loop(code.word(0), width, panelWidth, {first.values, first.zeros, first.scales},
            [&](Val column, ArrayRef<Val> starts) {
              PanelReader reader(format, {starts[0], starts[1], starts[2]});
              visit(reader, column);
              auto [values, zeros, scales] = reader.after(depth, code.word(1));
              return Vals{values, zeros, scales};
            });
}

void forEachPanelPair(const PanelFormat &format, const PanelPointers &first, Val depth, Val width,
                      function_ref<void(llvm::MutableArrayRef<PanelReader>, ArrayRef<Val>)> visit) {
  Val panels = ceilQuotient(width, panelWidth), half = panels >> 1;
  forEachPanel(format, first, depth, half * panelWidth, [&](PanelReader &reader, Val column) {
    PanelReader pair[] = {reader, {format, reader.after(depth, half)}};
    visit(pair, {column, column + half * panelWidth});
  });
  width.code().when(half * 2 < panels, [&] {
    PanelReader last(format, PanelReader(format, first).after(depth, half * 2));
    visit(last, half * 2 * panelWidth);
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
        code.loop(from, to, format.linesInStep(), [&](Val k) {
          for (int64_t offset = 0; offset < format.linesInStep();)
            for (Val line : reader.read(k, offset))
              code.store(reader.scale() ? line * reader.scale() : line,
                         code.atFloat(target, (k - begin + offset++) * panelWidth));
        });
        return Vals();
      });
    };
    forEachPanel(format, {given[0], given[1], given[2]}, depth, width, widen);
  });
}

} // namespace tenon::cpu
