#include "cpu/kernels/gemm/Int16Blocks.h"

#include "cpu/codegen/Conversions.h"
#include "cpu/kernels/gemm/FastInnerProduct.h"
#include "cpu/kernels/gemm/Rounding.h"
#include "interpreter/arrays/Arrays.h"

#include "llvm/Analysis/VectorUtils.h"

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
constexpr double rootOfLongestBlock = 16;
static_assert(rootOfLongestBlock * rootOfLongestBlock == longestBlock &&
              largestColumnNorm / rootOfLongestBlock < largestWidenedCode);

Val pairOf(Val low, Val high, Val factor) {
  auto code = [&](Val x) { return fma(x, factor, shifter).bitcast(x.code().getInt32Ty()); };
  return (code(low) & 0xffff) | (code(high) << 16);
}

Val noWords(Code &code) { return code.val(code.getInt32(0)).spread(panelWidth); }

/// How many lines of pairs give a column the bytes that it has side by side.
int64_t linesInGroup(Int16Layout layout) {
  return layout == Int16Layout::PlanesOf8 ? 4 : layout == Int16Layout::PlanesOf4 ? 2 : 1;
}

/// Stores `lines` of pairs, interleaved, from word `first` of a block of `length` words on.
void storePairs(ArrayRef<Val> lines, Int16Layout layout, Val block, Val first, Val length) {
  Code &code = block.code();
  if (linesInGroup(layout) == 1)
    return code.store(lines.front(), code.atFloat(block, first));
  auto *halves = llvm::FixedVectorType::get(code.getInt16Ty(), chunk);
  for (int64_t plane : {0, 1}) {
    SmallVector<llvm::Value *> parts;
    for (Val line : lines) {
      Val codes = code.val(code.CreateBitCast(line, halves)) >> (8 * plane);
      parts.push_back(code.CreateBitCast(code.CreateTrunc(codes, codes.typeWith(code.getInt8Ty())),
                                         line.typeWith(code.getInt16Ty())));
    }
    llvm::Value *bytes = parts.front();
    if (parts.size() > 1)
      bytes = code.CreateShuffleVector(llvm::concatenateVectors(code, parts),
                                       llvm::createInterleaveMask(panelWidth, parts.size()));
    code.store(code.val(bytes), code.atFloat(block, (first + length * plane) >> 1));
  }
}

/// The same block of `rowsAtOnce` rows.
struct RowBlocks {
  Val words;
  Int16Layout layout;
  Vals targets;
  /// Gives the 16 floats of a row from some place in the block on.
  function_ref<Val(size_t row, Val k)> read;
  /// The blocks that will be rounded next.
  Vals upcoming;
};

/// Returns the scale of each row in a lane.
Val scalesOf(const RowBlocks &blocks) {
  Code &code = blocks.words.code();
  auto overRows = [&](Val start, function_ref<Val(Val before, Val x, size_t row)> add) {
    return code.loop(code.word(0), blocks.words * 2, panelWidth, Vals(rowsAtOnce, start),
                     [&](Val k, ArrayRef<Val> before) {
                       Vals after;
                       for (auto [row, partial] : llvm::enumerate(before))
                         after.push_back(add(partial, blocks.read(row, k), row));
                       return after;
                     });
  };
  Val zero = code.zeros(panelWidth);
  double step = 1 / (largestCode - (hasExcess(blocks.layout) ? largestWidenedCode : 0));
  auto sumOfSquares = [&](function_ref<Val(Val x, size_t row)> term) {
    auto add = [&](Val sum, Val x, size_t row) {
      Val value = term(x, row);
      return fma(value, value, sum);
    };
    return reduceEach(overRows(zero, add), [](Val a, Val b) { return a + b; });
  };
  Val energy = sumOfSquares([](Val x, size_t) { return x; });
  Val fromNorm = intrinsic(llvm::Intrinsic::sqrt, energy) * step;
  Val isUsable = (energy > 0x1p-80) & (energy < INFINITY);

  // Where squares overflow or vanish, they are taken in units of the largest value.
  auto withLargest = [&] {
    Vals most = overRows(magnitudeBits(zero), [](Val before, Val x, size_t) {
      return atLeast(before, magnitudeBits(x));
    });
    Val largest =
        atLeast(reduceEach(most, atLeast<Val>).bitcast(code.getFloatTy()), smallestMagnitude);
    Val squares = sumOfSquares(
        [&](Val x, size_t row) { return x / code.val(code.CreateExtractElement(largest, row)); });
    Val norm = intrinsic(llvm::Intrinsic::sqrt, atLeast(squares, 1));
    return Vals{select(isUsable, fromNorm, largest * (norm * step))};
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
  auto roundLine = [&](Val word, ArrayRef<Val> before) {
    Vals excess(before);
    for (auto [row, target, factor] : llvm::enumerate(blocks.targets, factors)) {
      Val low = word * 2, high = low + panelWidth;
      Val pairs = pairOf(blocks.read(row, low), blocks.read(row, high), factor);
      storePairs(pairs, blocks.layout, target, word, blocks.words);
      if (hasExcess(blocks.layout))
        excess[row] = addRowExcess(excess[row], pairs);
      for (Val k : {low, high})
        code.prefetch(code.atFloat(blocks.upcoming[row], k), /*level=*/1);
    }
    return excess;
  };
  Vals excess =
      code.loop(code.word(0), blocks.words, panelWidth, Vals(rowsAtOnce, noWords(code)), roundLine);
  auto storeEach = [&](Val lanes, Val word) {
    for (auto [target, lane] : llvm::zip_equal(blocks.targets, lanesOf(lanes)))
      code.store(lane, code.atFloat(target, word));
  };
  storeEach(scales, blocks.words);
  if (hasExcess(blocks.layout))
    storeEach(reduceEach(excess, [](Val a, Val b) { return a + b; }), blocks.words + 1);
}

void storeColumnBlock(function_ref<Val(Val)> line, Val scale, Val words, Int16Layout layout,
                      Val target) {
  Code &code = words.code();
  Val factor = scale.like(1) / scale;
  code.loop(code.word(0), words, linesInGroup(layout), [&](Val word) {
    Vals lines;
    for (int64_t offset : llvm::seq(linesInGroup(layout))) {
      Val k = word + (word & -panelWidth) + offset;
      lines.push_back(pairOf(line(k), line(k + panelWidth), factor));
    }
    storePairs(lines, layout, target, word * panelWidth, words * panelWidth);
  });
  code.store(scale, code.atFloat(target, words * panelWidth));
}

/// The lanes are columns. `length` lines of floats become `words` lines of codes.
void roundColumnBlock(Val floats, Val length, Val words, Int16Layout layout, Val target) {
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
  storeColumnBlock(lineOrZero, scale, words, layout, target);
}

/// The scales of its groups bound a block, so its codes are read once.
void widenBlock(PanelReader &reader, Range<Val> steps, Val words, Int16Layout layout, Val target) {
  Code &code = words.code();
  Val most = reader.forEachGroup(
      steps.begin, steps.end, magnitudeBits(code.zeros(panelWidth)),
      [&](Val, Val, ArrayRef<Val> now) {
        return Vals{atLeast(now[0], magnitudeBits(reader.scale() * reader.largestLine()))};
      })[0];
  Val scale = atLeast(most.bitcast(code.getFloatTy()), smallestMagnitude) *
              (rootOfLongestBlock / largestColumnNorm);
  Val inverse = scale.like(1) / scale;
  auto widenGroup = [&](Val begin, Val end, ArrayRef<Val> before) {
    Val factor = reader.scale() * inverse;
    return code.loop(begin, end, chunk, before, [&](Val k, ArrayRef<Val> excess) {
      Vals pairs;
      for (int64_t word = 0; word < panelWidth;) {
        Vals lows = reader.read(k, word), highs = reader.read(k, word + panelWidth);
        for (auto [low, high] : llvm::zip_equal(lows, highs)) {
          pairs.push_back(pairOf(low, high, factor));
          if (++word % linesInGroup(layout) != 0)
            continue;
          Val first = ((k - steps.begin) >> 1) + (word - linesInGroup(layout));
          storePairs(ArrayRef(pairs).take_back(linesInGroup(layout)), layout, target,
                     first * panelWidth, words * panelWidth);
        }
      }
      return Vals{hasExcess(layout) ? addColumnExcess(excess[0], pairs) : excess[0]};
    });
  };
  Val excess = reader.forEachGroup(steps.begin, steps.end, noWords(code), widenGroup)[0];
  code.store(scale, code.atFloat(target, words * panelWidth));
  if (!hasExcess(layout))
    return;
  code.store(excess, code.atFloat(target, (words + 1) * panelWidth));
  // Rows fill up the last block with zeros, which make any codes harmless only in plain products.
  code.loop((steps.end - steps.begin) >> 1, words, 1,
            [&](Val word) { code.store(noWords(code), code.atFloat(target, word * panelWidth)); });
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

/// Rearranges the pairs of a panel's block into planes, as `storePairs` does.
void splitIntoPlanes(llvm::MutableArrayRef<uint32_t> words, Int16Layout layout) {
  std::vector<uint32_t> pairs(words.begin(), words.end());
  auto *next = reinterpret_cast<uint8_t *>(words.data());
  int64_t group = linesInGroup(layout) * panelWidth;
  for (int shift : {0, 8})
    for (int64_t first = 0; first < std::ssize(pairs); first += group)
      for (int64_t column : llvm::seq(panelWidth))
        for (int64_t word = first + column; word < first + group; word += panelWidth) {
          *next++ = pairs[word] >> shift;
          *next++ = pairs[word] >> (16 + shift);
        }
}

/// Kernels share one function for each layout.
std::string nameWith(StringRef name, Int16Layout layout) {
  return linesInGroup(layout) == 1 ? name.str() + (hasExcess(layout) ? ".excess" : "")
                                   : tenon::format("{0}.planes{1}", name, 2 * linesInGroup(layout));
}

} // namespace

Int16Blocks::Int16Blocks(Dim run, Int16Layout layout)
    : run(run), count(max(ceilDiv(run, longestBlock), 1)),
      words(ceilDiv(run, count * chunk) * panelWidth), layout(layout) {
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
        RowBlocks blocks{words, sizes.layout};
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
  context.callShared(nameWith("int16.rows", sizes.layout),
                     {sizes.run, sizes.count, sizes.words, runs, height, rows, rowStride},
                     emitBody);
}

void roundPanels(EmitContext &context, const Int16Sizes &sizes, Val floats, Val floatStride,
                 Val count, Val panels) {
  auto emitBody = [&](Code &code, ArrayRef<Val> own) {
    Val run = own[0], blocks = own[1], words = own[2];
    code.loop(code.word(0), own[5], 1, [&](Val panel) {
      code.loop(code.word(0), blocks, 1, [&](Val block) {
        Val start = block * words * 2;
        roundColumnBlock(code.atFloat(own[3], panel * own[4] + start * panelWidth),
                         atMost(run - start, words * 2), words, sizes.layout,
                         code.atFloat(own[6], (panel * blocks + block) * (words + 1) * panelWidth));
      });
    });
  };
  context.callShared(nameWith("int16.panels", sizes.layout),
                     {sizes.run, sizes.count, sizes.words, floats, floatStride, count, panels},
                     emitBody);
}

void roundPanel(const Int16Sizes &sizes, Val floats, Val largest, Val norm, Val panel) {
  Code &code = floats.code();
  auto line = [&](Val k) { return code.load(norm.type(), code.atFloat(floats, k * panelWidth)); };
  Val scale = atLeast(norm * (1 / largestColumnNorm),
                      atLeast(largest, smallestMagnitude) * (1 / largestCode));
  storeColumnBlock(line, scale, sizes.words, sizes.layout, panel);
}

void widenBlocks(EmitContext &context, const Int16Sizes &sizes, const PanelFormat &format,
                 const PanelPointers &first, Val width, Val firstBlock, Val count, Val panels,
                 Val panelStride) {
  auto emitBody = [&](Code &code, ArrayRef<Val> own) {
    Val run = own[3], words = own[4];
    forEachPanel(
        format, {own[0], own[1], own[2]}, run, own[5], [&](PanelReader &reader, Val column) {
          code.loop(code.word(0), own[7], 1, [&](Val block) {
            Val start = (own[6] + block) * words * 2;
            widenBlock(reader, {start, atMost(start + words * 2, run)}, words, sizes.layout,
                       code.atFloat(own[8], quotient(column, panelWidth) * own[9] +
                                                block * (words + linesAfterCodes(sizes.layout)) *
                                                    panelWidth));
          });
        });
  };
  context.callShared(nameWith("int16.widen." + format.name(), sizes.layout),
                     {first.values, first.zeros, first.scales, sizes.run, sizes.words, width,
                      firstBlock, count, panels, panelStride},
                     emitBody);
}

Val addBlockSums(Val sums, Val rowScale, Val columnScales, Val earlier) {
  Val scaled = emitConvert(sums, DType::I32, DType::F32) * columnScales;
  return earlier ? fma(scaled, rowScale, earlier) : scaled * rowScale;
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
      if (blocks.layout != Int16Layout::Pairs)
        splitIntoPlanes({target, block.size() / 2}, blocks.layout);
      target += length / 2 + panelWidth;
    }
  return result;
}

} // namespace tenon::cpu
