#include "cpu/kernels/gemm/RunGemv.h"

#include "tenon/abi.h"

namespace tenon::cpu {
namespace {

/// The sums of a tile take 12 of 16 registers.
constexpr int64_t tileRows = 3, tileRegisters = 4;

void callWith(EmitContext &context, StringRef name, const GemvStrip &strip, const Runs &runs,
              int64_t length,
              function_ref<void(Code &, const GemvStrip &, const Runs &)> emitBody) {
  strip.callShared(
      context, format("gemv.{0}{1}.{2}", name, length, runs.format.name()),
      {runs.first, runs.stride, runs.scales, runs.scaleStride, runs.later, runs.laterSteps[0],
       runs.laterSteps[1]},
      [&](Code &code, const GemvStrip &own, ArrayRef<Val> given) {
        emitBody(
            code, own,
            {runs.format, given[0], given[1], given[2], given[3], given[4], {given[5], given[6]}});
      });
}

/// Cuts the strip into tiles of about equal heights, and visits each with its first row.
void forEachTile(const GemvStrip &strip, function_ref<void(Val top, int64_t height)> visit) {
  Code &code = strip.height.code();
  code.repeat(
      code.word(0), [&](ArrayRef<Val> top) { return top[0] < strip.height; },
      [&](ArrayRef<Val> top) {
        Val rest = strip.height - top[0];
        Val own = select(isEqual(rest, tileRows + 1), rest >> 1, atMost(rest, tileRows));
        for (int64_t height : llvm::seq_inclusive<int64_t>(1, tileRows))
          code.when(isEqual(own, height), [&] { visit(top[0], height); });
        return Vals{top[0] + own};
      });
}

/// Prefetches the later runs whole and in order, which the memory serves fastest. The kernel makes
/// several passes over its own runs, so it spreads them over all, and the memory is never idle.
class Prefetcher {
public:
  /// Each tile of `strip` makes so many `passes` over runs of `length`.
  Prefetcher(const GemvStrip &strip, int64_t passes, const Runs &runs, int64_t length)
      : code(strip.height.code()), runs(runs), length(length),
        period(ceilQuotient(strip.height, tileRows) * passes), next(variable(runs.later)),
        stride(variable(runs.laterSteps[0])), wait(variable(period)) {}

  /// Comes with each step over `count` runs.
  void step(int64_t count) {
    Val left = code.load(period.type(), wait) - 1;
    code.store(left, wait);
    code.when(isEqual(left, 0), [&] {
      Val run = code.load(code.getPtrTy(), next), bytes = code.load(period.type(), stride);
      for (int64_t number = 0; number < count; ++number) {
        for (int64_t offset = 0; offset < length * bytesOf(runs.format.values);
             offset += TENON_ALIGNMENT)
          code.prefetch(code.atByte(run, offset));
        run = code.at(run, code.getInt8Ty(), bytes);
        bytes = runs.laterSteps[0] + runs.laterSteps[1] - bytes;
      }
      code.store(run, next);
      code.store(bytes, stride);
      code.store(period, wait);
    });
  }

private:
  Val variable(Val initial) {
    Val place = code.stackArray(initial.type(), 1);
    code.store(initial, place);
    return place;
  }

  Code &code;
  const Runs &runs;
  int64_t length;
  Val period;
  /// Variables: the next run, the bytes to the one after, and the steps until it is due.
  Val next, stride, wait;
};

Val loadFloats(Val pointer, int64_t count) {
  return pointer.code().load(pointer.code().zeros(count).type(), pointer);
}

} // namespace

void emitColumnGemv(EmitContext &context, const GemvStrip &strip, int64_t depth, const Runs &runs) {
  int64_t lanes = std::gcd(depth, context.target.floatsInRegister);
  // So many keys stay in the first-level cache for the next tile.
  constexpr int64_t chunk = 16;
  auto emitBody = [&](Code &code, const GemvStrip &strip, const Runs &runs) {
    Prefetcher prefetcher(strip, /*passes=*/1, runs, depth);
    auto sumKeys = [&](Val column, Val top, ArrayRef<Val> rows) {
      prefetcher.step(tileRegisters);
      SmallVector<Runs> keys = {runs.from(column)};
      // Lanes past the last column repeat it.
      for (int64_t offset : llvm::seq<int64_t>(1, tileRegisters))
        keys.push_back(
            keys.back().from(select(column + offset < strip.width, code.word(1), code.word(0))));
      SmallVector<Vals> sums(rows.size(), Vals(tileRegisters, code.zeros(lanes)));
      for (int64_t k = 0; k < depth; k += lanes) {
        Vals left = llvm::map_to_vector<4>(
            rows, [&](Val run) { return loadFloats(code.atFloat(run, code.word(k)), lanes); });
        for (auto [number, key] : llvm::enumerate(keys)) {
          Val right = key.load(k, lanes);
          for (auto [own, factor] : llvm::zip_equal(sums, left))
            own[number] = fma(right, factor, own[number]);
        }
      }
      for (auto [row, own] : llvm::enumerate(sums))
        code.store(reduceEach(own, [](Val a, Val b) { return a + b; }),
                   code.atFloat(strip.sums, strip.sumStride * (top + row) + column));
    };
    code.loop(code.word(0), strip.width, chunk, [&](Val start) {
      forEachTile(strip, [&](Val top, int64_t height) {
        Vals rows = llvm::map_to_vector<4>(llvm::seq(height),
                                           [&](int64_t row) { return strip.runOf(top + row); });
        code.loop(start, atMost(start + chunk, strip.width), tileRegisters,
                  [&](Val column) { sumKeys(column, top, rows); });
      });
    });
  };
  callWith(context, "columns", strip, runs, depth, emitBody);
}

void emitRowGemv(EmitContext &context, const GemvStrip &strip, int64_t width, const Runs &runs) {
  // So many lines stay in the first-level cache for the next tile.
  constexpr int64_t chunk = 32;
  // Rounding errors grow with the terms that are added in a row, so each part starts from 0.
  constexpr int64_t partLines = 128 * chunk;
  int64_t lanes = std::gcd(width, context.target.floatsInRegister);
  auto emitBody = [&](Code &code, const GemvStrip &strip, const Runs &runs) {
    Prefetcher prefetcher(strip, llvm::divideCeilSigned(width, tileRegisters * lanes), runs, width);
    Val parts = code.stackArray(code.getFloatTy(), context.target.mr * width);
    auto partOf = [&](Val row) { return code.atFloat(parts, row * width); };
    auto sumsOf = [&](Val row) { return code.atFloat(strip.sums, strip.sumStride * row); };
    auto forEachRow = [&](function_ref<void(Val)> visit) {
      code.loop(code.word(0), strip.height, 1, visit);
    };
    auto addTo = [&](Val place, Val terms) {
      code.store(loadFloats(place, terms.lanes()) + terms, place);
    };
    auto addTile = [&](Range<Val> lines, Val top, int64_t height, int64_t column) {
      int64_t registers = std::min(tileRegisters, (width - column) / lanes);
      Vals rows = llvm::map_to_vector<4>(llvm::seq(height),
                                         [&](int64_t row) { return strip.runOf(top + row); });
      auto step = [&](Val k, ArrayRef<Val> before) {
        Runs line = runs.from(k);
        prefetcher.step(1);
        Vals sums(before), left = llvm::map_to_vector<4>(rows, [&](Val run) {
                             return code.load(code.getFloatTy(), code.atFloat(run, k));
                           });
        for (int64_t number : llvm::seq(registers)) {
          Val right = line.load(column + number * lanes, lanes);
          for (auto [row, factor] : llvm::enumerate(left))
            sums[row * registers + number] = fma(right, factor, sums[row * registers + number]);
        }
        return sums;
      };
      Vals sums =
          code.loop(lines.begin, lines.end, 1, Vals(height * registers, code.zeros(lanes)), step);
      for (auto [number, terms] : llvm::enumerate(sums))
        addTo(code.atFloat(partOf(top + number / registers),
                           code.word(column + static_cast<int64_t>(number) % registers * lanes)),
              terms);
    };
    forEachRow([&](Val row) { code.store(code.zeros(width), sumsOf(row)); });
    code.loop(code.word(0), strip.depth, partLines, [&](Val offset) {
      Val end = atMost(offset + partLines, strip.depth);
      forEachRow([&](Val row) { code.store(code.zeros(width), partOf(row)); });
      code.loop(offset, end, chunk, [&](Val start) {
        forEachTile(strip, [&](Val top, int64_t height) {
          for (int64_t column = 0; column < width; column += tileRegisters * lanes)
            addTile({start, atMost(start + chunk, end)}, top, height, column);
        });
      });
      forEachRow([&](Val row) { addTo(sumsOf(row), loadFloats(partOf(row), width)); });
    });
  };
  callWith(context, "rows", strip, runs, width, emitBody);
}

} // namespace tenon::cpu
