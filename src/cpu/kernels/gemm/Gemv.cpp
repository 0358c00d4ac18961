#include "cpu/kernels/gemm/Gemv.h"

#include "cpu/kernels/gemm/NibbleGemv.h"

#include <bit>

namespace tenon::cpu {
namespace {

/// Sums that wait for different multiplications, enough to keep a pipe full.
constexpr int64_t chains = 4;

/// Calls a shared function with the strip, and with `more`.
void callWith(EmitContext &context, StringRef name, const GemvStrip &strip, ArrayRef<Val> more,
              function_ref<void(Code &, const GemvStrip &, ArrayRef<Val>)> emitBody) {
  Vals arguments = {strip.rows,  strip.height, strip.depth,
                    strip.width, strip.sums,   strip.sumStride};
  llvm::append_range(arguments, more);
  context.callShared(name, arguments, [&](Code &code, ArrayRef<Val> given) {
    emitBody(code, {given[0], given[1], given[2], given[3], given[4], given[5]},
             given.take_back(more.size()));
  });
}

Val runOf(const GemvStrip &strip, Val row) {
  Code &code = row.code();
  return code.load(code.getPtrTy(), code.at(strip.rows, code.getPtrTy(), row));
}

Val loadFloats(Val pointer, int64_t count) {
  return pointer.code().load(llvm::FixedVectorType::get(pointer.code().getFloatTy(), count),
                             pointer);
}

/// The same for a function that reads `runs` of `length`.
void callWith(EmitContext &context, StringRef name, const GemvStrip &strip, const Runs &runs,
              int64_t length,
              function_ref<void(Code &, const GemvStrip &, const Runs &)> emitBody) {
  callWith(context, format("gemv.{0}{1}.{2}", name, length, runs.format.name()), strip,
           {runs.first, runs.stride, runs.scales, runs.scaleStride},
           [&](Code &code, const GemvStrip &own, ArrayRef<Val> given) {
             emitBody(code, own, {runs.format, given[0], given[1], given[2], given[3]});
           });
}

/// Takes `count` runs, a chunk at a time for each row. Narrow ones are widened once for all the
/// rows. Each row prefetches its share of a later chunk, so that memory is busy while they all
/// work. `visit` gets the chunk's first run, and the distance between its runs.
void forEachChunk(const GemvStrip &strip, const Runs &runs, Val count, int64_t length,
                  int64_t chunk,
                  function_ref<void(Val start, Val row, Val floats, Val stride)> visit) {
  Code &code = count.code();
  int64_t runsAhead = llvm::divideCeilSigned(bytesAhead, length * bytesOf(runs.format.values));
  Val share = ceilQuotient(code.word(chunk), strip.height);
  Val widened;
  if (runs.format.values != DType::F32)
    widened = code.stackArray(code.getFloatTy(), chunk * length);
  code.loop(code.word(0), count, chunk, [&](Val start) {
    if (widened)
      code.loop(start, atMost(start + chunk, count), 1, [&](Val run) {
        runs.widen(run, length, code.atFloat(widened, (run - start) * length));
      });
    code.loop(code.word(0), strip.height, 1, [&](Val row) {
      Val later = start + runsAhead;
      code.loop(later + row * share, later + atMost((row + 1) * share, chunk), 1,
                [&](Val run) { runs.prefetch(run, length); });
      widened ? visit(start, row, widened, code.word(length))
              : visit(start, row, runs.from(start).first, runs.stride);
    });
  });
}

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

void emitPackedGemv(EmitContext &context, const GemvStrip &strip, ArrayRef<int64_t> heights,
                    const Split &parts, Range<Val> steps, const PanelFormat &format,
                    const PanelPointers &first) {
  int64_t depth = parts.extent.offset(), part = parts.unit.offset();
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
                                         [&](int64_t row) { return runOf(strip, code.word(row)); });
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
      callWith(
          context, tenon::format("gemv.{0}.{1}x{2}", format.name(), height, lines), strip,
          {first.values, first.zeros, first.scales, steps.begin, steps.end, strip.depth.like(part)},
          emitBody);
    };
    Code &code = strip.height.code();
    code.when(isEqual(strip.height, height), [&] {
      if (height != 1 || !suitsNibbleGemv(format, depth, context.target))
        return inFloats();
      code.when(~emitNibbleGemv(context, format, first, runOf(strip, code.word(0)), depth,
                                strip.width, strip.sums),
                inFloats);
    });
  }
}

void emitColumnGemv(EmitContext &context, const GemvStrip &strip, int64_t depth, const Runs &runs) {
  int64_t lanes = std::gcd(depth, context.target.floatsInRegister);
  auto emitBody = [&](Code &code, const GemvStrip &strip, const Runs &runs) {
    forEachChunk(strip, runs, strip.width, depth, lanes,
                 [&](Val column, Val row, Val own, Val stride) {
                   Val run = runOf(strip, row);
                   Val last = code.atFloat(own, (strip.width - 1 - column) * stride);
                   Vals products(lanes, code.zeros(lanes));
                   for (Val &sum : products) {
                     for (int64_t k = 0; k < depth; k += lanes)
                       sum = fma(loadFloats(code.atFloat(own, code.word(k)), lanes),
                                 loadFloats(code.atFloat(run, code.word(k)), lanes), sum);
                     // Lanes past the last column repeat it.
                     own = select(isEqual(own, last), own, code.atFloat(own, stride));
                   }
                   code.store(reduceEach(products, [](Val a, Val b) { return a + b; }),
                              code.atFloat(strip.sums, strip.sumStride * row + column));
                 });
  };
  callWith(context, "columns", strip, runs, depth, emitBody);
}

void emitRowGemv(EmitContext &context, const GemvStrip &strip, int64_t width, const Runs &runs) {
  // So many lines stay in the first-level cache for the next row.
  constexpr int64_t chunk = 16;
  // Rounding errors grow with the terms that are added in a row, so each part starts from 0.
  constexpr int64_t partLines = 256 * chunk;
  auto emitBody = [&](Code &code, const GemvStrip &strip, const Runs &runs) {
    Val parts = code.stackArray(code.getFloatTy(), context.target.mr * width);
    auto partOf = [&](Val row) { return code.atFloat(parts, row * width); };
    auto sumsOf = [&](Val row) { return code.atFloat(strip.sums, strip.sumStride * row); };
    auto forEachRow = [&](function_ref<void(Val)> visit) {
      code.loop(code.word(0), strip.height, 1, visit);
    };
    auto addTo = [&](Val place, Val terms) { code.store(loadFloats(place, width) + terms, place); };
    forEachRow([&](Val row) { code.store(code.zeros(width), sumsOf(row)); });
    code.loop(code.word(0), strip.depth, partLines, [&](Val offset) {
      Val lines = atMost(strip.depth - offset, partLines);
      forEachRow([&](Val row) { code.store(code.zeros(width), partOf(row)); });
      forEachChunk(strip, runs.from(offset), lines, width, chunk,
                   [&](Val start, Val row, Val first, Val stride) {
                     Val run = code.atFloat(runOf(strip, row), offset + start);
                     auto step = [&](Val k, ArrayRef<Val> before) -> Vals {
                       return {fma(loadFloats(code.atFloat(first, k * stride), width),
                                   code.load(code.getFloatTy(), code.atFloat(run, k)), before[0])};
                     };
                     addTo(partOf(row), code.loop(code.word(0), atMost(lines - start, chunk), 1,
                                                  code.zeros(width), step)[0]);
                   });
      forEachRow([&](Val row) { addTo(sumsOf(row), loadFloats(partOf(row), width)); });
    });
  };
  callWith(context, "rows", strip, runs, width, emitBody);
}

} // namespace tenon::cpu
