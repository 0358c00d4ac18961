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

/// Both leave room for the rounding of each value.
constexpr double largestCode = 32766;
constexpr double largestColumnNorm = 65000;

Val pairOf(Val low, Val high, Val factor) {
  auto code = [&](Val x) { return fma(x, factor, shifter).bitcast(x.code().getInt32Ty()); };
  return (code(low) & 0xffff) | (code(high) << 16);
}

/// `read` gives the 16 floats from some place in the block on.
void roundRowBlock(Val words, Val target, function_ref<Val(Val)> read) {
  Code &code = words.code();
  auto forEachChunk = [&](ArrayRef<Val> start,
                          function_ref<Vals(Val word, Val low, Val high, ArrayRef<Val>)> step) {
    return code.loop(code.word(0), words, panelWidth, start, [&](Val word, ArrayRef<Val> before) {
      return step(word, read(word * 2), read(word * 2 + panelWidth), before);
    });
  };
  Val zero = code.zeros(panelWidth);
  Vals squares = forEachChunk({zero, zero}, [](Val, Val low, Val high, ArrayRef<Val> before) {
    return Vals{fma(low, low, before[0]), fma(high, high, before[1])};
  });
  Val energy = sumLanes(squares[0] + squares[1]);

  auto fromNorm = [&] {
    return Vals{intrinsic(llvm::Intrinsic::sqrt, energy) * (1 / largestCode)};
  };
  // Where squares overflow or vanish, the largest value bounds the norm.
  auto fromLargest = [&] {
    Vals most = forEachChunk(magnitudeBits(zero), [](Val, Val low, Val high, ArrayRef<Val> before) {
      return Vals{atLeast(before[0], atLeast(magnitudeBits(low), magnitudeBits(high)))};
    });
    Val largest = code.val(code.CreateIntMaxReduce(most[0])).bitcast(code.getFloatTy());
    return Vals{atLeast(largest, smallestMagnitude) * (std::sqrt(longestBlock) / largestCode)};
  };
  Val scale = code.choose((energy > 0x1p-80) & (energy < INFINITY), fromNorm, fromLargest)[0];
  Val factor = scale.like(1) / scale;
  forEachChunk({}, [&](Val word, Val low, Val high, ArrayRef<Val>) {
    code.store(pairOf(low, high, factor), code.atFloat(target, word));
    return Vals();
  });
  code.store(scale, code.atFloat(target, words));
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
    code.loop(code.word(0), own[4], 1, [&](Val row) {
      Val floats = code.load(code.getPtrTy(), code.at(own[3], code.getPtrTy(), row));
      code.loop(code.word(0), count, 1, [&](Val block) {
        Val start = block * words * 2;
        Val target = code.atFloat(own[5], row * own[6] + block * (words + panelWidth));
        auto whole = [&](Val k) { return code.load(vector, code.atFloat(floats, start + k)); };
        auto partial = [&](Val k) {
          Val mask = emitConvert(code.laneNumbers(panelWidth), DType::I64, DType::I32) <
                     emitConvert(run - start - k, DType::I64, DType::I32);
          return code.val(code.CreateMaskedLoad(vector, code.atFloat(floats, start + k),
                                                alignmentOf(vector), mask, code.zeros(panelWidth)));
        };
        Val isWhole = start + words * 2 <= run;
        code.when(isWhole, [&] { roundRowBlock(words, target, whole); });
        code.when(~isWhole, [&] { roundRowBlock(words, target, partial); });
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
