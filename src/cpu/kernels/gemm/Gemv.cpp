#include "cpu/kernels/gemm/Gemv.h"

#include "cpu/kernels/gemm/NibbleGemv.h"

#include <bit>

namespace tenon::cpu {
namespace {

/// Sums that wait for different multiplications, enough to keep a pipe full.
constexpr int64_t chains = 4;

/// The sums of one panel. Each row has `ways` partial sums, which take the lines in turn.
Vals sumPanel(PanelReader &reader, ArrayRef<Val> runs, Range<Val> steps, int64_t ways,
              int64_t lines) {
  Code &code = steps.begin.code();
  Val zero = code.zeros(panelWidth);
  auto step = [&](Val k, ArrayRef<Val> before) {
    Vals sums(before);
    reader.fetchAhead(k, lines);
    for (int64_t offset = 0; offset < lines;)
      for (Val line : reader.read(k, offset)) {
        for (auto [row, run] : llvm::enumerate(runs)) {
          Val &sum = sums[row * ways + offset % ways];
          sum = fma(line, code.load(code.getFloatTy(), code.atFloat(run, k + offset)), sum);
        }
        ++offset;
      }
    return sums;
  };
  return reader.forEachGroup(steps.begin, steps.end, Vals(runs.size(), zero),
                             [&](Val begin, Val end, ArrayRef<Val> before) {
                               Vals partial = code.loop(begin, end, lines,
                                                        Vals(runs.size() * ways, zero), step);
                               Vals totals(before);
                               for (auto [row, total] : llvm::enumerate(totals)) {
                                 Val sum = partial[row * ways];
                                 for (int64_t way : llvm::seq<int64_t>(1, ways))
                                   sum = sum + partial[row * ways + way];
                                 total = reader.scale() ? fma(sum, reader.scale(), total) : sum;
                               }
                               return totals;
                             });
}

} // namespace

Val GemvStrip::runOf(Val row) const {
  Code &code = row.code();
  return code.load(code.getPtrTy(), code.at(rows, code.getPtrTy(), row));
}

void GemvStrip::callShared(
    EmitContext &context, StringRef name, ArrayRef<Val> more,
    function_ref<void(Code &, const GemvStrip &, ArrayRef<Val>)> emitBody) const {
  Vals arguments = {rows, height, depth, width, sums, sumStride};
  llvm::append_range(arguments, more);
  context.callShared(name, arguments, [&](Code &code, ArrayRef<Val> given) {
    emitBody(code, {given[0], given[1], given[2], given[3], given[4], given[5]},
             given.take_back(more.size()));
  });
}

void emitPackedGemv(EmitContext &context, const GemvStrip &strip, ArrayRef<int64_t> heights,
                    const Split &parts, Range<Val> steps, const PanelFormat &format,
                    const PanelPointers &first) {
  int64_t depth = parts.extent.offset(), part = parts.unit.offset();
  Code &code = strip.height.code();
  Val isPending = code.val(code.getTrue());
  if (int64_t most = mostNibbleRows(format, depth, context.target))
    isPending = code.choose(
        strip.height <= most,
        [&] { return Vals{~emitNibbleGemv(context, strip, format, first, depth)}; },
        [&] { return Vals{isPending}; })[0];
  for (int64_t height : heights) {
    int64_t registers = height * panelWidth / context.target.floatsInRegister;
    auto ways = static_cast<int64_t>(
        std::bit_floor<uint64_t>(std::clamp<int64_t>(2 * chains / registers, 1, chains)));
    // One row of codes has no time to spare for a loop inside each group.
    int64_t lines = height == 1 && format.scales
                        ? std::gcd(std::gcd(depth, format.groupSize), 4 * gemvUnroll)
                        : std::max(gemvUnroll, format.linesInStep());
    auto emitBody = [&](Code &code, const GemvStrip &strip, ArrayRef<Val> given) {
      Range<Val> steps{given[3], given[4]};
      Val count = ceilQuotient(steps.end - steps.begin, atLeast(given[5], 1));
      Vals runs = llvm::map_to_vector<4>(llvm::seq(height),
                                         [&](int64_t row) { return strip.runOf(code.word(row)); });
      auto sum = [&](PanelReader &reader, Val column) {
        auto addPart = [&](Val number, ArrayRef<Val> before) {
          Val begin = steps.begin + number * given[5];
          Vals sums =
              sumPanel(reader, runs, {begin, atMost(begin + given[5], steps.end)}, ways, lines);
          for (auto [sum, earlier] : llvm::zip_equal(sums, before))
            sum = earlier + sum;
          return sums;
        };
        Vals totals =
            code.loop(code.word(0), count, 1, Vals(height, code.zeros(panelWidth)), addPart);
        for (auto [row, sums] : llvm::enumerate(totals))
          code.store(sums, code.atFloat(strip.sums, strip.sumStride * row + column));
      };
      forEachPanel(format, {given[0], given[1], given[2]}, strip.depth, strip.width, sum);
    };
    auto inFloats = [&] {
      strip.callShared(
          context, tenon::format("gemv.{0}.{1}x{2}", format.name(), height, lines),
          {first.values, first.zeros, first.scales, steps.begin, steps.end, strip.depth.like(part)},
          emitBody);
    };
    code.when(isPending & isEqual(strip.height, height), inFloats);
  }
}

} // namespace tenon::cpu
