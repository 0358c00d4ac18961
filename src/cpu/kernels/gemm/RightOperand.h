#pragma once

#include "cpu/kernels/BodyEmitter.h"
#include "cpu/kernels/gemm/RunGemv.h"

namespace tenon::cpu {

/// The right operand of a GEMM, B, as it lies in memory.
class RightOperand {
public:
  RightOperand(DotOp dot, const Matrices &matrices, BodyEmitter &body, EmitContext &context);

  /// Whether it is a weight that has to be widened.
  bool isNarrow() const { return panelFormat && panelFormat->isNarrow(); }
  /// What a panel stores for each word of depth.
  int64_t lineBytes() const;
  /// A K block starts at a multiple of this.
  int64_t depthUnit() const {
    return std::max(panelWidth, panelFormat ? panelFormat->linesInStep() : 1);
  }
  /// The panel that starts with `column`, in the current batch.
  PanelPointers panelAt(Val column);
  /// Its number among all the panels of a weight.
  Val panelNumberAt(Val column);
  /// Writes some columns and steps of depth of a narrow weight as f32 panels.
  void widen(Val firstColumn, Val endColumn, Val begin, Val end, Val panels, Val panelStride);

  /// Whether there are so few rows that GEMV is faster. Null if there never are.
  Val isGemv();
  /// Not negative where that holds and the operand is a packed weight.
  Dim isGemvOfWeight() const;
  /// Sums a strip whose columns start at `column`. Blocks but the last have `blockWidth` of them.
  void emitGemv(const GemvStrip &strip, Val column, int64_t blockWidth);
  /// Not negative where GEMV has several strips of a weight. They take each panel in turn.
  Dim hasSeveralStrips() const;
  /// Sums strip `number` of `count`, in the K blocks of `depth`. It prefetches its share of
  /// `later`.
  void emitOneOfStrips(const GemvStrip &strip, Val column, const Split &depth, Val number,
                       Val count, Val later);
  /// The parts in which GEMV sums the depth of a packed weight. There is one for any other operand.
  Split gemvParts() const;
  /// Sums the `steps` of some of those alone.
  void emitGemvParts(const GemvStrip &strip, Val column, Range<Val> steps);

private:
  enum class Gemv : uint8_t { None, Panels, Columns, Rows };

  Gemv chooseGemv();
  int64_t mostGemvRows() const;
  /// At the start of the sum.
  Dim addressOf(LoadOp load);
  Val pointerAt(LoadOp load, Val column);

  DotOp dot;
  BodyEmitter &body;
  EmitContext &context;
  /// For a weight of floats.
  std::optional<PanelFormat> panelFormat;
  Dim rows, column, columns, depth;
  /// For an operand that is no weight.
  std::optional<RunLayout> runs;
  Gemv kind;
};

} // namespace tenon::cpu
