#include "cpu/kernels/gemm/Int16Blocks.h"

#include "cpu/codegen/Conversions.h"
#include "cpu/kernels/gemm/Rounding.h"
#include "interpreter/arrays/Arrays.h"

#include <array>
#include <bit>

namespace tenon::cpu {
namespace {

/// An outlier sets the step of its whole block, and each block ends with about 50 instructions.
constexpr int64_t longestBlock = 256;
/// The values of one line of words.
constexpr int64_t chunk = 2 * panelWidth;

/// Each row's scale is a long chain of instructions that wait for one another. These rows share
/// one.
constexpr int64_t rowsAtOnce = 4;

/// Both leave room for the rounding of each value.
constexpr double largestCode = 32766;
constexpr double largestColumnNorm = 65000;

Val pairOf(Val low, Val high, Val factor) {
  auto code = [&](Val x) { return fma(x, factor, shifter).bitcast(x.code().getInt32Ty()); };
  return (code(low) & 0xffff) | (code(high) << 16);
}

/// The same block of `rowsAtOnce` rows.
struct RowBlocks {
  Val words;
  Vals targets;
  /// Gives the 16 floats of a row from some place in the block on.
  function_ref<Val(size_t row, Val k)> read;
  /// The blocks that will be rounded next.
  Vals upcoming;
};

/// Returns the scale of each row in a lane.
Val scalesOf(const RowBlocks &blocks) {
  Code &code = blocks.words.code();
  auto overRows = [&](Val start, function_ref<Val(Val before, Val x)> add) {
    return code.loop(code.word(0), blocks.words * 2, panelWidth, Vals(rowsAtOnce, start),
                     [&](Val k, ArrayRef<Val> before) {
                       Vals after;
                       for (auto [row, partial] : llvm::enumerate(before))
                         after.push_back(add(partial, blocks.read(row, k)));
                       return after;
                     });
  };
  Val zero = code.zeros(panelWidth);
  Val energy = reduceEach(overRows(zero, [](Val sum, Val x) { return fma(x, x, sum); }),
                          [](Val a, Val b) { return a + b; });
  Val fromNorm = intrinsic(llvm::Intrinsic::sqrt, energy) * (1 / largestCode);
  Val isUsable = (energy > 0x1p-80) & (energy < INFINITY);

  // Where squares overflow or vanish, the largest value bounds the norm.
  auto withLargest = [&] {
    Vals most = overRows(magnitudeBits(zero),
                         [](Val before, Val x) { return atLeast(before, magnitudeBits(x)); });
    Val largest = reduceEach(most, atLeast<Val>).bitcast(code.getFloatTy());
    return Vals{
        select(isUsable, fromNorm,
               atLeast(largest, smallestMagnitude) * (std::sqrt(longestBlock) / largestCode))};
  };
  return code.choose(any(~isUsable), withLargest, [&] { return Vals{fromNorm}; })[0];
}

void roundRowBlocks(const RowBlocks &blocks) {
  Code &code = blocks.words.code();
  auto lanesOf = [&](Val vector) {
    return llvm::map_to_vector<4>(llvm::seq<uint64_t>(rowsAtOnce), [&](uint64_t lane) {
      return code.val(code.CreateExtractElement(vector, lane));
    });
  };
  Val scales = scalesOf(blocks);
  Vals factors = lanesOf(scales.like(1) / scales);
  code.loop(code.word(0), blocks.words, panelWidth, [&](Val word) {
    for (auto [row, target, factor] : llvm::enumerate(blocks.targets, factors)) {
      Val low = word * 2, high = low + panelWidth;
      code.store(pairOf(blocks.read(row, low), blocks.read(row, high), factor),
                 code.atFloat(target, word));
      for (Val k : {low, high})
        code.prefetch(code.atFloat(blocks.upcoming[row], k), /*level=*/1);
    }
  });
  for (auto [target, scale] : llvm::zip_equal(blocks.targets, lanesOf(scales)))
    code.store(scale, code.atFloat(target, blocks.words));
}

/// The lanes are columns. `length` lines of floats become `words` lines of codes.
void roundColumnBlock(Val floats, Val length, Val words, Val target) {
  Code &code = words.code();
  Val zero = code.zeros(panelWidth);
  auto line = [&](Val k) { return code.load(zero.type(), code.atFloat(floats, k * panelWidth)); };
  auto lineOrZero = [&](Val k) { return select(k < length, line(atMost(k, length - 1)), zero); };
  Val most = code.loop(code.word(0), length, 1, magnitudeBits(zero), [&](Val k, ArrayRef<Val> now) {
    return Vals{atLeast(now[0], magnitudeBits(line(k)))};
  })[0];
  Val largest = atLeast(most.bitcast(code.getFloatTy()), smallestMagnitude);
  Val inverse = zero.like(1) / largest;
  // Two sums, so that neither waits for the one before.
  Vals squares = code.loop(code.word(0), length, 2, {zero, zero}, [&](Val k, ArrayRef<Val> now) {
    Val even = line(k) * inverse, odd = lineOrZero(k + 1) * inverse;
    return Vals{fma(even, even, now[0]), fma(odd, odd, now[1])};
  });
  Val norm = intrinsic(llvm::Intrinsic::sqrt, squares[0] + squares[1]);
  Val scale = largest * atLeast(norm * (1 / largestColumnNorm), 1 / largestCode);
  Val factor = zero.like(1) / scale;
  code.loop(code.word(0), words, 1, [&](Val word) {
    Val k = word + (word & -panelWidth);
    code.store(pairOf(lineOrZero(k), lineOrZero(k + panelWidth), factor),
               code.atFloat(target, word * panelWidth));
  });
  code.store(scale, code.atFloat(target, words * panelWidth));
}

/// As `roundColumnBlock`, for floats that have been filled up to whole words.
void roundWeightBlock(ArrayRef<float> floats, uint32_t *target) {
  std::array<double, panelWidth> largest{}, squares{};
  for (size_t start = 0; start < floats.size(); start += panelWidth)
    for (int64_t column : llvm::seq(panelWidth)) {
      double value = floats[start + column];
      largest[column] = std::max(largest[column], std::abs(value));
      squares[column] += value * value;
    }
  std::array<float, panelWidth> factors{};
  uint32_t *scales = target + floats.size() / 2;
  for (int64_t column : llvm::seq(panelWidth)) {
    auto scale =
        static_cast<float>(std::max(std::sqrt(squares[column]) / largestColumnNorm,
                                    std::max(largest[column], smallestMagnitude) / largestCode));
    scales[column] = std::bit_cast<uint32_t>(scale);
    factors[column] = 1 / scale;
  }
  for (size_t word : llvm::seq(floats.size() / 2 / panelWidth))
    for (int64_t column : llvm::seq(panelWidth)) {
      auto code = [&](size_t k) {
        return std::bit_cast<uint32_t>(floats[k * panelWidth + column] * factors[column] +
                                       static_cast<float>(shifter));
      };
      size_t k = word + word / panelWidth * panelWidth;
      target[word * panelWidth + column] = (code(k) & 0xffff) | code(k + panelWidth) << 16;
    }
}

} // namespace

Int16Blocks::Int16Blocks(Dim run)
    : run(run), count(max(ceilDiv(run, longestBlock), 1)),
      words(ceilDiv(run, count * chunk) * panelWidth) {
  // More and shorter blocks may need less filling.
  if (std::optional<int64_t> chunks = ceilDiv(run, chunk).constant())
    for (int64_t more : llvm::seq(count.offset(), 2 * count.offset()))
      if (*chunks % more == 0) {
        count = more;
        words = *chunks / more * panelWidth;
        break;
      }
}

void roundRows(EmitContext &context, const Int16Sizes &sizes, Val runs, Val height, Val rows,
               Val rowStride) {
  auto emitBody = [&](Code &code, ArrayRef<Val> own) {
    Val run = own[0], count = own[1], words = own[2];
    llvm::Type *vector = code.zeros(panelWidth).type();
    Val lastRow = own[4] - 1;
    code.loop(code.word(0), own[4], rowsAtOnce, [&](Val first) {
      // Past the last row, that row is repeated.
      auto runOf = [&](Val row) {
        return code.load(code.getPtrTy(), code.at(own[3], code.getPtrTy(), atMost(row, lastRow)));
      };
      code.loop(code.word(0), count, 1, [&](Val block) {
        Val start = block * words * 2;
        RowBlocks blocks{words};
        Vals floats;
        for (int64_t offset : llvm::seq(rowsAtOnce)) {
          Val row = first + offset;
          floats.push_back(code.atFloat(runOf(row), start));
          blocks.targets.push_back(
              code.atFloat(own[5], atMost(row, lastRow) * own[6] + block * (words + panelWidth)));
          blocks.upcoming.push_back(select(
              block + 1 < count, code.atFloat(floats.back(), words * 2), runOf(row + rowsAtOnce)));
        }
        auto whole = [&](size_t row, Val k) {
          return code.load(vector, code.atFloat(floats[row], k));
        };
        auto partial = [&](size_t row, Val k) {
          Val mask = emitConvert(code.laneNumbers(panelWidth), DType::I64, DType::I32) <
                     emitConvert(run - start - k, DType::I64, DType::I32);
          return code.val(code.CreateMaskedLoad(vector, code.atFloat(floats[row], k),
                                                alignmentOf(vector), mask, code.zeros(panelWidth)));
        };
        auto roundWith = [&](function_ref<Val(size_t, Val)> read) {
          blocks.read = read;
          roundRowBlocks(blocks);
        };
        Val isWhole = start + words * 2 <= run;
        code.when(isWhole, [&] { roundWith(whole); });
        code.when(~isWhole, [&] { roundWith(partial); });
      });
    });
  };
  context.callShared(
      "int16.rows", {sizes.run, sizes.count, sizes.words, runs, height, rows, rowStride}, emitBody);
}

void roundPanels(EmitContext &context, const Int16Sizes &sizes, Val floats, Val floatStride,
                 Val count, Val panels) {
  auto emitBody = [&](Code &code, ArrayRef<Val> own) {
    Val run = own[0], blocks = own[1], words = own[2];
    code.loop(code.word(0), own[5], 1, [&](Val panel) {
      code.loop(code.word(0), blocks, 1, [&](Val block) {
        Val start = block * words * 2;
        roundColumnBlock(code.atFloat(own[3], panel * own[4] + start * panelWidth),
                         atMost(run - start, words * 2), words,
                         code.atFloat(own[6], (panel * blocks + block) * (words + 1) * panelWidth));
      });
    });
  };
  context.callShared("int16.panels",
                     {sizes.run, sizes.count, sizes.words, floats, floatStride, count, panels},
                     emitBody);
}

int64_t roundedBytes(int64_t floats, const Int16Blocks &blocks) {
  return floats / blocks.run.offset() * blocks.panelLines().offset() * int64_t{sizeof(float)};
}

Array roundWeights(const Array &floats, const Int16Blocks &blocks) {
  Array wide = arrays::convert(floats, DType::F32);
  Array result = Array::zeros(DType::U8, {roundedBytes(wide.count(), blocks)});
  auto *target = reinterpret_cast<uint32_t *>(result.mutableData());
  int64_t run = blocks.run.offset() * panelWidth;
  int64_t length = 2 * blocks.words.offset() * panelWidth;
  std::vector<float> block(length);
  for (int64_t first = 0; first < wide.count(); first += run)
    for (int64_t number : llvm::seq(blocks.count.offset())) {
      int64_t start = number * length;
      llvm::fill(block, 0);
      std::memcpy(block.data(), wide.data() + (first + start) * sizeof(float),
                  std::min(length, run - start) * sizeof(float));
      roundWeightBlock(block, target);
      target += length / 2 + panelWidth;
    }
  return result;
}

} // namespace tenon::cpu
