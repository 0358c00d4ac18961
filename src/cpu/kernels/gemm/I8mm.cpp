/// A register of sums holds a square of 2 rows by 2 columns, row by row. A register of either
/// operand holds two words of one row or column, and then two of the next.

#include "cpu/kernels/gemm/I8mm.h"

#include "cpu/codegen/Instructions.h"

#include "llvm/IR/IntrinsicsAArch64.h"

namespace tenon::cpu {
namespace {

namespace Intrinsic = llvm::Intrinsic;

constexpr int lanes = 4;
constexpr int64_t squaresAcross = panelWidth / 2;

llvm::Type *wordsType(Code &code, int64_t count) {
  return llvm::FixedVectorType::get(code.getInt32Ty(), count);
}

Val shuffle(Val a, Val b, ArrayRef<int> picks) {
  return a.code().val(a.code().CreateShuffleVector(a, b, picks));
}

Vals noSquares(const TileOperands &tile) {
  Code &code = tile.panel.code();
  return Vals((tile.rows + 1) / 2 * squaresAcross,
              code.val(llvm::Constant::getNullValue(wordsType(code, lanes))));
}

Val addMatrixProduct(Intrinsic::ID id, Val sums, Val first, Val second) {
  Code &code = sums.code();
  useExtension(code, "i8mm");
  auto *bytes = llvm::FixedVectorType::get(code.getInt8Ty(), lanes * bytesInWord);
  return code.val(code.CreateIntrinsic(
      sums.type(), id,
      {sums, code.CreateBitCast(first, bytes), code.CreateBitCast(second, bytes)}));
}

/// Loads `count` words from `k` on in each run: 2, or 1 and a zero. An odd last row is taken twice.
Vals loadRowPairs(ArrayRef<Val> runs, Val k, int64_t count) {
  Code &code = k.code();
  auto load = [&](size_t row) {
    Val words = code.load(wordsType(code, count), code.atFloat(runs[row], k));
    return count == 2 ? words : shuffle(words, words.like(0), {0, 1});
  };
  Vals pairs;
  for (size_t row = 0; row < runs.size(); row += 2) {
    Val first = load(row);
    pairs.push_back(shuffle(first, row + 1 < runs.size() ? load(row + 1) : first, {0, 1, 2, 3}));
  }
  return pairs;
}

/// `columnPair` gives the right operand of each square across.
Vals addStep(ArrayRef<Val> before, ArrayRef<Val> rowPairs, function_ref<Val(int64_t)> columnPair,
             function_ref<Val(Val sums, Val left, Val right)> multiplyAdd) {
  Vals squares(before);
  for (int64_t across : llvm::seq(squaresAcross)) {
    Val right = columnPair(across);
    for (auto [down, left] : llvm::enumerate(rowPairs)) {
      Val &sums = squares[down * squaresAcross + across];
      sums = multiplyAdd(sums, left, right);
    }
  }
  return squares;
}

Vals rowsOf(ArrayRef<Val> squares, int64_t rows) {
  Vals sums;
  for (int64_t row : llvm::seq(rows))
    for (int64_t across = 0; across < squaresAcross; across += 2) {
      const Val *two = &squares[row / 2 * squaresAcross + across];
      int first = row % 2 == 0 ? 0 : 2;
      sums.push_back(shuffle(two[0], two[1], {first, first + 1, first + lanes, first + lanes + 1}));
    }
  return sums;
}

Val addUnsignedBySigned(Val sums, Val left, Val right) {
  return addMatrixProduct(Intrinsic::aarch64_neon_usmmla, sums, left, right);
}

} // namespace

Vals sumInt8OnI8mm(const TileOperands &tile) {
  Code &code = tile.panel.code();
  auto addTap = [&](Val tap, ArrayRef<Val> start) {
    Vals runs = tile.runsOf(tap);
    // The panel has one word of a column in each line, so two lines are zipped together.
    auto addLines = [&](Val k, int64_t count, ArrayRef<Val> squares) {
      Val line = tap * tile.depth + k;
      for (int64_t offset : llvm::seq(count))
        tile.prefetch(line + offset);
      Val words = code.atFloat(tile.panel, line * panelWidth);
      auto columnPair = [&](int64_t across) {
        auto load = [&](int64_t offset) {
          return code.load(
              wordsType(code, lanes),
              code.atFloat(words, code.word(offset * panelWidth + across / 2 * lanes)));
        };
        int first = across % 2 == 0 ? 0 : 2;
        return shuffle(load(0), load(count - 1),
                       {first, first + lanes, first + 1, first + lanes + 1});
      };
      return addStep(squares, loadRowPairs(runs, k, count), columnPair, addUnsignedBySigned);
    };
    Val even = tile.depth & -2;
    Vals squares = code.loop(code.word(0), even, 2, start,
                             [&](Val k, ArrayRef<Val> before) { return addLines(k, 2, before); });
    return code.choose(
        even < tile.depth, [&] { return addLines(even, 1, squares); }, [&] { return squares; });
  };
  return rowsOf(code.loop(code.word(0), tile.taps, 1, noSquares(tile), addTap), tile.rows);
}

Vals sumInt16OnI8mm(const TileOperands &tile) {
  enum Plane : uint8_t { Low, High };
  Code &code = tile.panel.code();
  Vals runs = tile.runsOf(code.word(0));
  Val planeWords = tile.depth >> 1;
  Vals squares = noSquares(tile);
  auto addPlanes = [&](Plane left, Plane right, function_ref<Val(Val, Val, Val)> multiplyAdd) {
    squares = code.loop(code.word(0), planeWords, 2, squares, [&](Val k, ArrayRef<Val> before) {
      // Each of the four passes fetches a quarter of the lines.
      tile.prefetch((planeWords * (2 * left + right) + k) >> 1);
      Val words = code.atFloat(tile.panel, (planeWords * int{right} + k) * panelWidth);
      auto columnPair = [&](int64_t across) {
        return code.load(wordsType(code, lanes), code.atFloat(words, code.word(across * lanes)));
      };
      return addStep(before, loadRowPairs(runs, planeWords * int{left} + k, 2), columnPair,
                     multiplyAdd);
    });
  };
  auto swapped = [](Intrinsic::ID id) {
    return [id](Val sums, Val left, Val right) { return addMatrixProduct(id, sums, right, left); };
  };

  // Horner's rule needs only one set of sums. They may wrap around on the way, but the total fits.
  // `usmmla` wants its unsigned operand first, so the first two passes make transposed squares.
  addPlanes(High, High, swapped(Intrinsic::aarch64_neon_smmla));
  for (Val &square : squares)
    square = square << 8;
  addPlanes(High, Low, swapped(Intrinsic::aarch64_neon_usmmla));
  for (Val &square : squares)
    square = shuffle(square, square, {0, 2, 1, 3});
  addPlanes(Low, High, addUnsignedBySigned);
  for (Val &square : squares)
    square = square << 8;
  addPlanes(Low, Low, [](Val sums, Val left, Val right) {
    return addMatrixProduct(Intrinsic::aarch64_neon_ummla, sums, left, right);
  });
  return rowsOf(squares, tile.rows);
}

} // namespace tenon::cpu
