/// Floats as blocks of 16-bit integers, each block with its own scale.
///
/// A block of a row is scaled to a Euclidean norm of 32,766, and one of a column to at most 65,000.
/// So, by Cauchy and Schwarz, no sum of their products leaves i32. A block that is not finite gets
/// a scale that makes its sums NaN.
///
/// In the layout `Pairs`, a word holds the values `i` and `i + 16` of each 32. Instructions that
/// multiply only bytes take the same sequence of values as two planes: first the block's low bytes,
/// which are u8, and then its high bytes, which are i8. In a panel's plane, each column has 4 or 8
/// bytes side by side.
///
/// `PairsWithExcess` serves `FastInnerProduct.h`, for quantised weights. Each block's excess
/// follows its scale, and a row's norm is an eighth smaller, so that its codes have room for a
/// column's.

#pragma once

#include "cpu/kernels/Task.h"
#include "cpu/kernels/gemm/Microkernel.h"
#include "cpu/kernels/gemm/PanelReader.h"

namespace tenon::cpu {

/// A bound on the codes that `widenBlocks` writes.
inline constexpr int64_t largestWidenedCode = 4063;

inline bool hasExcess(Int16Layout layout) { return layout == Int16Layout::PairsWithExcess; }
/// In a panel, the lines that follow the codes of a block.
inline int64_t linesAfterCodes(Int16Layout layout) { return hasExcess(layout) ? 2 : 1; }

/// How a run of floats is cut into blocks of one length. The last is filled up with zeros.
struct Int16Blocks {
  Int16Blocks(Dim run, Int16Layout layout);

  Dim run;
  Dim count;
  /// The words of codes in a block.
  Dim words;
  Int16Layout layout;

  /// In a row, the scale follows the codes, in a cache line of its own.
  Dim rowWords() const { return count * (words + panelWidth); }
  Dim panelLines() const { return count * (words + linesAfterCodes(layout)); }
};

/// The same as numbers in emitted code.
struct Int16Sizes {
  Val run;
  Val count;
  Val words;
  Int16Layout layout;
};

/// Writes the blocks of `height` rows, `rowStride` words apart. `runs` points to their floats.
void roundRows(EmitContext &context, const Int16Sizes &sizes, Val runs, Val height, Val rows,
               Val rowStride);

/// Writes the blocks of `count` panels, whose floats are `floatStride` apart.
void roundPanels(EmitContext &context, const Int16Sizes &sizes, Val floats, Val floatStride,
                 Val count, Val panels);

/// Writes a panel of one block, whose floats are filled up to whole words. `largest` and `norm` are
/// bounds for each column.
void roundPanel(const Int16Sizes &sizes, Val floats, Val largest, Val norm, Val panel);

/// Writes `count` blocks from `firstBlock` on, for the panels of a quantised weight that hold
/// `width` columns. Its depth and its groups are multiples of 32.
void widenBlocks(EmitContext &context, const Int16Sizes &sizes, const PanelFormat &format,
                 const PanelPointers &first, Val width, Val firstBlock, Val count, Val panels,
                 Val panelStride);

/// Scales the integer sums of a block, and adds them to `earlier`, which may be null.
Val addBlockSums(Val sums, Val rowScale, Val columnScales, Val earlier);

/// As `roundPanels`, when compiling. `floats` is a sequence of runs of lines.
Array roundWeights(const Array &floats, const Int16Blocks &blocks);
int64_t roundedBytes(int64_t floats, const Int16Blocks &blocks);

} // namespace tenon::cpu
