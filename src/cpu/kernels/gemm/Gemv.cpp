#include "cpu/kernels/gemm/Gemv.h"

#include "cpu/kernels/gemm/IntegerGemv.h"

#include <bit>

namespace tenon::cpu {
namespace {

/// Sums that wait for different multiplications, enough to keep a pipe full.
constexpr int64_t chains = 4;

/// The sums of each row, for one panel after the other. Each has `ways` partial sums, which take
/// the lines in turn.
Vals sumPanels(llvm::MutableArrayRef<PanelReader> readers, ArrayRef<Val> runs, Range<Val> steps,
               int64_t ways, int64_t lines, function_ref<void(Val k)> prefetch) {
  Code &code = steps.begin.code();
  Val zero = code.zeros(panelWidth);
  size_t count = readers.size() * runs.size();
  auto step = [&](Val k, ArrayRef<Val> before) {
    Vals sums(before);
    prefetch(k);
    for (int64_t first = 0, offset = 0; first < lines; first = offset)
      for (auto [panel, reader] : llvm::enumerate(readers)) {
        offset = first;
        for (Val line : reader.readInAnyOrder(k, first)) {
          for (auto [row, run] : llvm::enumerate(runs)) {
            Val &sum = sums[(panel * runs.size() + row) * ways + offset % ways];
            sum = fma(line, code.load(code.getFloatTy(), code.atFloat(run, k + offset)), sum);
          }
          ++offset;
        }
      }
    return sums;
  };
  auto addGroup = [&](Val begin, Val end, ArrayRef<Val> before) {
    Vals partial = code.loop(begin, end, lines, Vals(count * ways, zero), step);
    Vals totals(before);
    for (auto [number, total] : llvm::enumerate(totals)) {
      Val sum = partial[number * ways], scale = readers[number / runs.size()].scale();
      for (int64_t way : llvm::seq<int64_t>(1, ways))
        sum = sum + partial[number * ways + way];
      total = scale ? fma(sum, scale, total) : sum;
    }
    return totals;
  };
  return PanelReader::forEachGroup(readers, steps.begin, steps.end, Vals(count, zero), addGroup);
}

/// Writes the sums of `height` rows and the panels at `columns`. `sumPart` gives those of some
/// steps.
void sumInParts(const GemvStrip &strip, int64_t height, ArrayRef<PanelReader> readers,
                ArrayRef<Val> columns, Range<Val> steps, Val part,
                function_ref<Vals(ArrayRef<Val> runs, Range<Val>)> sumPart) {
  Code &code = part.code();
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
  Vals state(height * readers.size(), code.zeros(panelWidth));
  state.push_back(steps.begin);
  state = code.repeat(state, isLeft, addPart);
  for (auto [panel, reader, column] : llvm::enumerate(readers, columns))
    for (int64_t row : llvm::seq(height))
      code.store(reader.inOrder(state[panel * height + row]),
                 code.atFloat(strip.sums, strip.sumStride * row + column));
}

void visitPanels(const GemvStrip &strip, bool inPairs, const PanelFormat &format,
                 const PanelPointers &first,
                 function_ref<void(llvm::MutableArrayRef<PanelReader>, ArrayRef<Val>)> visit) {
  if (inPairs)
    forEachPanelPair(format, first, strip.depth, strip.width, visit);
  else
    forEachPanel(format, first, strip.depth, strip.width, visit);
}

/// More rows are bound by arithmetic, or have no registers to spare for a second panel.
int64_t mostRowsForPairs(const PanelFormat &format, const Target &target) {
  if (format.scales || target.floatsInRegister < panelWidth / 2)
    return 1;
  return target.floatsInRegister < panelWidth ? 3 : target.mr;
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
  if (int64_t most = mostIntegerRows(format, depth, context.target))
    isPending = code.choose(
        strip.height <= most,
        [&] { return Vals{~emitIntegerGemv(context, strip, format, first, depth)}; },
        [&] { return Vals{isPending}; })[0];
  for (int64_t height : heights) {
    bool readsPairs = height <= mostRowsForPairs(format, context.target);
    int64_t registers =
        (readsPairs ? mostStreams : 1) * height * panelWidth / context.target.floatsInRegister;
    auto ways = static_cast<int64_t>(
        std::bit_floor<uint64_t>(std::clamp<int64_t>(2 * chains / registers, 1, chains)));
    // One row of codes has no time to spare for a loop inside each group.
    int64_t lines = height == 1 && format.scales
                        ? std::gcd(std::gcd(depth, format.groupSize), 4 * gemvUnroll)
                        : std::max(gemvUnroll, format.linesInStep());
    auto emitBody = [&](Code &, const GemvStrip &strip, ArrayRef<Val> given) {
      auto sum = [&](llvm::MutableArrayRef<PanelReader> readers, ArrayRef<Val> columns) {
        auto prefetch = [&](Val k) {
          for (PanelReader &reader : readers)
            reader.fetchAhead(k, lines, std::ssize(readers));
        };
        sumInParts(strip, height, readers, columns, {given[3], given[4]}, given[5],
                   [&](ArrayRef<Val> runs, Range<Val> part) {
                     return sumPanels(readers, runs, part, ways, lines, prefetch);
                   });
      };
      visitPanels(strip, readsPairs, format, {given[0], given[1], given[2]}, sum);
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
      auto sum = [&](llvm::MutableArrayRef<PanelReader> readers, ArrayRef<Val> columns) {
        auto prefetch = [&](Val k) {
          for (Val column : columns) {
            Val line = quotient(column, panelWidth) * strip.depth + k;
            for (int64_t offset = 0; offset < gemvUnroll; offset += linesForEachPrefetch)
              code.prefetch(code.at(given[2], code.getInt8Ty(), (line + offset) * given[3]));
          }
        };
        sumInParts(strip, height, readers, columns, {code.word(0), strip.depth}, given[1],
                   [&](ArrayRef<Val> runs, Range<Val> part) {
                     return sumPanels(readers, runs, part, /*ways=*/1, gemvUnroll, prefetch);
                   });
      };
      bool readsPairs = panelsInStrip(context.target) > 1;
      visitPanels(strip, readsPairs, format, {given[0], given[0], given[0]}, sum);
    };
    strip.height.code().when(isEqual(strip.height, height), [&] {
      strip.callShared(context, tenon::format("gemv.strips.{0}.{1}", format.name(), height),
                       {first.values, strip.depth.like(depth.unit.offset()), later, step},
                       emitBody);
    });
  }
}

} // namespace tenon::cpu
