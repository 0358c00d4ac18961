#pragma once

#include "cpu/kernels/gemm/Int16Gemm.h"
#include "cpu/kernels/gemm/Microkernel.h"
#include "cpu/kernels/gemm/RightOperand.h"

namespace tenon::cpu {

/// Emits blocks of a matrix product or a convolution, with their epilogue. The left operand is read
/// in place, through a pointer for each row and tap, so strides, padding and a dynamic row count
/// cost nothing.
class Product {
public:
  /// A right operand that is not packed yet is copied into panels: in a group for each batch, and
  /// elsewhere for each pass. So is a weight that is narrower than f32. A product of few rows
  /// copies nothing.
  Product(GenerateOp kernel, Task &task);

  /// Comes before the blocks of a batch.
  void startBatch(Val number);
  /// Whether it multiplies 16-bit integers. `roundRows` then comes before the blocks of some rows.
  bool roundsRows() const { return int16.has_value(); }
  void roundRows(Val firstRow, Val endRow);
  /// The panels from `firstColumn` on, which are in memory unless they are copied for each pass.
  Val panelsOf(Val batchNumber, Val firstColumn);
  /// `upcoming` is the panels of the next block.
  void emitBlock(Val firstRow, Val endRow, Val firstColumn, Val upcoming);
  /// All the columns of some rows. Each row of `sums` has room for whole panels, and may be the
  /// result's. The epilogue then reads a mask from end to end, which the CPU sees coming.
  void emitRows(Val firstRow, Val endRow, Val sums, Val sumStride);

  /// The sums of 24 strips take 36 KB.
  int64_t mostBlockRows() const { return 24 * target.tileRows; }
  /// The columns of each block but the last. A few rows take a weight in one long stretch for each
  /// thread, as far as their sums have room.
  Dim itemWidth() const;
  /// The words that each sum takes from an operand.
  Dim terms() const { return depth * taps; }

  BodyEmitter body;
  const Matrices matrices;
  // Each index, and its extent.
  const Dim batch, batches;
  const Dim row, rows;

private:
  /// A stretch of the sum, which all the tiles of a block take before the next.
  struct Pass {
    Val firstTap;
    Val start;
    Val depth;
    /// Its place in a panel.
    Val offset;
  };

  Dim slices() const;
  Dim passes() const { return int16 ? int16->passes() : slices() * (taps / passTaps); }
  void prepareInt16(Task &task);
  Pass locatePass(Val number);
  void copyPanels(Val start, Val end, Val firstColumn, Val endColumn);
  /// Unless the product is thin.
  void whenWide(function_ref<void()> emit);
  /// Gives the f32 panels of a pass, after copying or widening them if need be.
  Val preparePass(const Pass &pass, Val firstColumn, Val endColumn);
  /// Sums a block. `sumsOf` places the strip that starts at a row, and `finish` follows each strip.
  void multiply(Val firstRow, Val endRow, Val firstColumn, Val endColumn, Val upcoming,
                Val sumStride, function_ref<Val(Val)> sumsOf, function_ref<void(Val, Val)> finish);
  /// Leaves the total of all passes so far in both `sums` and `earlierParts`.
  void addEarlierParts(Val firstRow, Val endRow, Val sums, Val sumStride, Val hasEarlier);
  void multiplyInt16(Val firstRow, Val endRow, Val firstColumn, Val endColumn, Val upcoming,
                     Val sumStride, function_ref<Val(Val)> sumsOf,
                     function_ref<void(Val, Val)> finish);
  void stream(Val firstRow, Val endRow, Val firstColumn, Val endColumn, Val sums, Val sumStride);
  void emitEpilogues(Val firstRow, Val endRow, Val firstColumn, Val endColumn, Val sums,
                     Val sumStride);
  void emitPointers(Val firstRow, Val endRow, const Pass &pass);

  Code &code;
  const Target &target;
  Dim threads;
  GenerateOp kernel;
  DotOp dot;
  Tiles tiles;
  RightOperand right;
  bool copiesPasses;

  /// A tap is all the dot's indices but the last, `k`. `depth` is its extent in words.
  Dim k, depth, tap;
  int64_t taps;
  int64_t passTaps = 1;
  int64_t wordElements;
  Dim panelStride;

  Val currentBatch;
  Val pointers;
  /// Null where the right operand is packed.
  Val copies;
  /// A pass of a narrow weight, as f32.
  Val widened;
  /// The sums of a block that a very long product has set aside, or null.
  Val earlierParts;
  std::optional<Int16Gemm> int16;
  /// The right operand as 16-bit integers.
  Val rounded;
};

} // namespace tenon::cpu
