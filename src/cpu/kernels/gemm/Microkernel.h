#pragma once

#include "cpu/kernels/Task.h"

namespace tenon::cpu {

/// The most columns of a block of sums.
inline constexpr int64_t blockColumns = 64;
/// The weights of one pass (144 KB), the next pass's and the block's rows fit in 512 KB of L2.
inline constexpr int64_t mostPassDepth = 576;
inline constexpr int64_t panelRowBytes = panelWidth * sizeof(float);

/// Up to `Target::tileRows` rows of a block. Operands are counted in words: a float, or four bytes.
struct Strip {
  /// For each tap, `Target::tileRows` pointers to runs of `depth` words.
  Val rows;
  Val taps;
  Val depth;
  /// The first panel's words for the first tap; the other taps follow.
  Val panels;
  Val panelStride;
  Val sums;
  Val sumStride;
  /// Whether `sums` holds earlier products.
  Val continues;
  Val height;
  Val width;
};

/// The panels that will be needed next. Each strip fetches its share of them, which hides the wait
/// for memory.
struct Prefetch {
  /// Null for none.
  Val panels;
  Val panelBytes;
  /// Whether there are fewer calls of tiles than panels, and the bytes for each step of depth.
  Val hasFewCalls;
  Val step;
};

/// How a tile multiplies a word of each operand.
enum class Multiplication : uint8_t {
  Floats,
  /// Four bytes in one instruction.
  Bytes,
  /// Two bytes at a time into 16 bits, which is exact only for small ones.
  BytePairs,
  /// The even bytes and then the odd ones, as 16 bits.
  WidenedBytes,
  /// Two 16-bit integers. Each tap is one of `Int16Blocks`, and the rows are given for the first.
  Int16Pairs,
};

Multiplication multiplicationOf(DotOp dot, const Target &target);

/// The innermost loops of every contraction: they add products to a tile of sums that stays in
/// registers. Each shape of tile is one function, which all the kernels of a program share.
class Tiles {
public:
  /// For a result of `rows` by `columns`.
  Tiles(EmitContext &context, Dim rows, Dim columns, Multiplication multiplication);

  /// The columns of each block but the last.
  int64_t blockWidth() const;
  /// The first row of strip `number` among `count` rows, and its end.
  std::pair<Val, Val> locateStrip(Val number, Val count) const;
  /// Shares `panels` out among `strips`. This divides, so it belongs outside the loop over them.
  Prefetch share(Val panels, int64_t lineBytes, Val panelBytes, Val strips) const;
  void emit(const Strip &strip, Val number, const Prefetch &prefetch);

private:
  /// A lower strip has too few sums to keep the pipes full, and takes rows from the one before.
  int64_t lowestStrip() const { return 2 * context.target.tileRows / 3; }
  Sizes heights() const;
  Val choose(Val height, Val panels, int64_t fetchedPanels);
  /// In place of the whole tile's `function`, one that takes several steps in a turn.
  Val unrolled(Val function, Val prefetchStep, int64_t fetchedPanels);

  EmitContext &context;
  Dim rows;
  Dim panels;
  int64_t blockPanels;
  int64_t tilePanels;
  Multiplication multiplication;
};

} // namespace tenon::cpu
