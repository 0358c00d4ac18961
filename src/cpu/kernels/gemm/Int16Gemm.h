#pragma once

#include "cpu/kernels/BodyEmitter.h"
#include "cpu/kernels/gemm/Int16Blocks.h"
#include "cpu/kernels/gemm/Macrokernel.h"

namespace tenon::cpu {

/// Multiplies rows by panels as blocks of 16-bit integers, into sums of f32. The rows are rounded
/// once, into the thread's scratch memory, and then serve any number of columns.
class Int16Gemm {
public:
  /// A row is `taps` runs of `run` floats.
  Int16Gemm(BodyEmitter &body, EmitContext &context, Macrokernel &macrokernel, Dim run,
            int64_t taps, Dim mostRows);

  /// The words of a panel.
  Dim panelStride() const { return blocks.panelLines() * taps * panelWidth; }

  /// The f32 panels that `floats` gives, rounded when compiling. `form` is as in `DerivedWeight`.
  std::shared_ptr<DerivedWeight> weightOf(int64_t count, std::function<Array()> floats,
                                          const void *source, int64_t form) const;
  /// Rounds `count` panels of one tap.
  void roundPanels(Val floats, Val floatStride, Val count, Val panels);
  /// Rounds a panel that is one block, filled up to whole words. The lanes have bounds on the
  /// largest value and on the norm of each column.
  void roundPanel(Val floats, Val largest, Val norm, Val panel);
  /// Rounds one tap of `height` rows, which are `step` apart. `runs` points to its floats in each.
  void roundRows(Val runs, Val tap, Val firstRow, Val height, Dim step = 1);

  /// From now on the panels are those of a quantised weight, which is widened a K block at a time.
  void readQuantized(const PanelFormat &format);

  struct Block {
    Val firstRow;
    Val height;
    Val width;
    Val panels;
    /// The panels of the next block, or null.
    Val upcoming;
    Val sumStride;
    /// Whether the sums hold earlier products.
    bool continues = false;
    /// For a quantised weight, whose codes are `panels`.
    Val zeros, scales;
  };
  /// `sumsOf` places the strip that starts at a row of the block, and `finish` follows each strip.
  void multiply(const Block &block, function_ref<Val(Val)> sumsOf,
                function_ref<void(Val, Val)> finish);
  Dim kBlocks() const { return ceilDiv(blocks.count * taps, blocksInKBlock()); }

private:
  Dim blocksInKBlock() const;
  Dim rowStride() const { return blocks.rowWords() * taps; }
  /// Each block has room for the most `linesAfterCodes`. That makes an odd number of lines, so that
  /// the panels fall into different sets of the cache.
  Dim widenedStride() const { return (blocksInKBlock() * (blocks.words + 2) + 1) * panelWidth; }
  Int16Sizes sizes();

  BodyEmitter &body;
  EmitContext &context;
  Macrokernel &macrokernel;
  Int16Blocks blocks;
  int64_t taps;
  Val rows;
  std::optional<PanelFormat> quantized;
  /// A K block of that weight.
  Val widened;
};

} // namespace tenon::cpu
