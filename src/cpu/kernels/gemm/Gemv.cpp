#include "cpu/kernels/gemm/Gemv.h"

#include "cpu/kernels/gemm/NibbleGemv.h"

#include <bit>

namespace tenon::cpu {
namespace {

/// Sums that wait for different multiplications, enough to keep a pipe full.
constexpr int64_t chains = 4;

/// The sums of one panel. Each row has `ways` partial sums, which take the lines in turn.
Vals sumPanel(PanelReader &reader, ArrayRef<Val> runs, Range<Val> steps, int64_t ways,
              int64_t lines, function_ref<void(Val k)> prefetch) {
  Code &code = steps.begin.code();
  Val zero = code.zeros(panelWidth);
  auto step = [&](Val k, ArrayRef<Val> before) {
    Vals sums(before);
    prefetch(k);
    for (int64_t offset = 0; offset < lines;)
      for (Val line : reader.readInAnyOrder(k, offset)) {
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

/// Writes the sums of `height` rows and the panel at `column`. `sumPart` gives those of some steps.
void sumInParts(const GemvStrip &strip, int64_t height, PanelReader &reader, Val column,
                Range<Val> steps, Val part,
                function_ref<Vals(ArrayRef<Val> runs, Range<Val>)> sumPart) {
  Code &code = column.code();
  Vals runs = llvm::map_to_vector<4>(llvm::seq(height),
                                     [&](int64_t row) { return strip.runOf(code.word(row)); });
  auto isLeft = [&](ArrayRef<Val> state) { return state.back() < steps.end; };
  auto addPart = [&](ArrayRef<Val> before) {
    Val end = atMost(before.back() + part, steps.end);
    Vals state = sumPart(runs, {before.back(), end});
    for (auto [sum, earlier] : llvm::zip_first(state, before))
      sum = earlier + sum;
    state.push_back(end);
    return state;
  };
  Vals state(height, code.zeros(panelWidth));
  state.push_back(steps.begin);
  state = code.repeat(state, isLeft, addPart);
  for (int64_t row : llvm::seq(height))
    code.store(reader.inOrder(state[row]),
               code.atFloat(strip.sums, strip.sumStride * row + column));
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
    auto emitBody = [&](Code &, const GemvStrip &strip, ArrayRef<Val> given) {
      auto sum = [&](PanelReader &reader, Val column) {
        sumInParts(strip, height, reader, column, {given[3], given[4]}, given[5],
                   [&](ArrayRef<Val> runs, Range<Val> part) {
                     return sumPanel(reader, runs, part, ways, lines,
                                     [&](Val k) { reader.fetchAhead(k, lines); });
                   });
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

void emitGemvOfHalves(EmitContext &context, const GemvStrip &strip, const Split &depth,
                      const PanelFormat &format, const PanelPointers &first, Val later, Val step) {
  // With two strips or more, so many lines move on by at most a line of the cache.
  constexpr int64_t linesForEachPrefetch = 4;
  for (int64_t height : llvm::seq_inclusive<int64_t>(1, context.target.mr)) {
    auto emitBody = [&](Code &code, const GemvStrip &strip, ArrayRef<Val> given) {
      auto sum = [&](PanelReader &reader, Val column) {
        auto prefetch = [&](Val k) {
          Val line = quotient(column, panelWidth) * strip.depth + k;
          for (int64_t offset = 0; offset < gemvUnroll; offset += linesForEachPrefetch)
            code.prefetch(code.at(given[2], code.getInt8Ty(), (line + offset) * given[3]));
        };
        sumInParts(strip, height, reader, column, {code.word(0), strip.depth}, given[1],
                   [&](ArrayRef<Val> runs, Range<Val> part) {
                     return sumPanel(reader, runs, part, /*ways=*/1, gemvUnroll, prefetch);
                   });
      };
      forEachPanel(format, {given[0], given[0], given[0]}, strip.depth, strip.width, sum);
    };
    strip.height.code().when(isEqual(strip.height, height), [&] {
      strip.callShared(context, tenon::format("gemv.strips.{0}.{1}", format.name(), height),
                       {first.values, strip.depth.like(depth.unit.offset()), later, step},
                       emitBody);
    });
  }
}

} // namespace tenon::cpu
