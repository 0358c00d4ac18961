#pragma once

#include "cpu/kernels/gemm/Int16Gemm.h"
#include "cpu/kernels/gemm/Macrokernel.h"
#include "cpu/kernels/gemm/RightOperand.h"

namespace tenon::cpu {

/// Emits blocks of a GEMM or a convolution, with their epilogue. It is an indirect GEMM: the left
/// operand is read in place, through a pointer for each row and tap, so strides, padding and a
/// dynamic M cost nothing.
///
/// The microkernel needs the right operand in f32 or integer panels. A strided one is packed for
/// each batch inside a group, and for each K block elsewhere. A narrow weight is widened for each K
/// block. GEMV reads either as it is.
class GemmEmitter {
public:
  /// With `isGemvOnly`, it is for those sizes alone at which the kernel is a GEMV of a weight.
  GemmEmitter(GenerateOp kernel, Task &task, bool isGemvOnly = false);

  GemmShape shape() const;
  /// Comes before the blocks of a batch.
  void startBatch(Val number);
  /// Whether it multiplies 16-bit integers. `roundRows` then comes before the blocks of some rows.
  bool roundsRows() const { return int16.has_value(); }
  void roundRows(Range<Val> blockRows);
  /// Whether it has no GEMV, although the weight has one.
  bool leavesOutGemv() const { return int16 && right.isNarrow(); }
  /// The panels from `firstColumn` on, which are in memory unless they are packed for each K block.
  Val panelsOf(Val batchNumber, Val firstColumn);
  /// `width` is that of a whole block, and `upcoming` is the panels of the next.
  void emitBlock(Range<Val> blockRows, Val firstColumn, Val width, Val upcoming);
  /// Sums all the columns of some rows, and leaves the epilogue to the caller. Each row of `sums`
  /// has room for whole panels.
  void sumRows(Range<Val> blockRows, Val sums, Val sumStride);

  /// Where GEMV has too few columns for the threads, they share these parts of its depth too.
  Split gemvParts() const { return right.gemvParts(); }
  /// Sums one of them for all the rows, and for the panel that starts at `column`.
  void sumGemvPart(Val column, Range<Val> steps, Val sums, Val sumStride);
  void emitEpilogues(Range<Val> strip, Range<Val> columns, Val sums, Val sumStride);

  BodyEmitter body;
  const Matrices matrices;
  // Each index, and its extent.
  const Dim batch, batches;
  const Dim row, rows;

private:
  /// A part of the depth, which all the strips of a block take before the next.
  struct KBlock {
    Val firstTap;
    Val start;
    Val depth;
    /// Its place in a panel.
    Val offset;
  };

  struct Block {
    Range<Val> rows;
    Range<Val> columns;
    /// The panels of the next block, or null.
    Val upcoming;
    /// Where the sums of the strip that starts at a row go.
    function_ref<Val(Val)> sumsOf;
    Val sumStride;
    /// Follows the last K block of each strip. It may be null.
    function_ref<void(Range<Val>)> finish;
  };

  int64_t mr() const { return macrokernel.mr(); }
  /// The words that each sum takes from an operand.
  Dim terms() const { return depth * taps; }
  Split splitDepth() const;
  Dim kBlocks() const { return int16 ? int16->kBlocks() : splitDepth().parts * (taps / blockTaps); }
  KBlock locateKBlock(Val number);
  void prepareInt16(Task &task);
  void pack(Range<Val> steps, Range<Val> columns);
  Val isGemv() { return leavesOutGemv() ? Val() : right.isGemv(); }
  void whenGemm(function_ref<void()> emit);
  /// Gives the panels of a K block, after packing or widening them if need be.
  Val preparePanels(const KBlock &kBlock, Range<Val> columns);
  void multiply(const Block &block);
  void multiplyInt16(const Block &block);
  /// Leaves the total of all K blocks so far in both `sums` and `earlierParts`.
  void addEarlierParts(Range<Val> strip, Val sums, Val sumStride, Val hasEarlier);
  /// `strip` is number `position` of `strips`.
  void emitGemv(const Block &block, Range<Val> strip, Val position = {}, Val strips = {});
  /// Returns the taps of the K block without the first and last ones that it can skip.
  Range<Val> emitPointers(Range<Val> strip, const KBlock &kBlock);

  Code &code;
  const CacheSizes &caches;
  GenerateOp kernel;
  DotOp dot;
  Macrokernel macrokernel;
  RightOperand right;
  bool packsKBlocks;
  bool isGemvOnly;

  /// A tap is all the dot's indices but the last, `k`. `depth` is its extent in words.
  Dim k, depth, tap;
  int64_t taps;
  /// The taps of a K block.
  int64_t blockTaps = 1;
  /// Whether a strip leaves out the taps at which all its rows read padding.
  bool skipsPadding = false;
  int64_t wordElements;
  Dim panelStride;

  Val currentBatch;
  /// The indirection buffer of a strip.
  Val pointers;
  /// Where a strided right operand is packed to, or null.
  Val packed;
  /// A K block of a narrow weight, as f32.
  Val widened;
  /// The sums of a block that a very long product has set aside, or null.
  Val earlierParts;
  std::optional<Int16Gemm> int16;
  /// The right operand as 16-bit integers.
  Val rounded;
};

} // namespace tenon::cpu
