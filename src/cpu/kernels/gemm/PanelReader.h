#pragma once

#include "cpu/kernels/Task.h"

namespace tenon::cpu {

/// How the panels of a weight are stored. A line is the 16 columns of one step of depth.
struct PanelFormat {
  DType values;
  std::optional<SubByteCodes> subByte;
  bool hasZeros;
  std::optional<DType> scales;
  int64_t groupSize;
  /// Whether the left operand may be rounded to 16 bits.
  bool allowsInt16;

  explicit PanelFormat(DotOp dot);
  bool isNarrow() const { return values != DType::F32; }
  bool isHalf() const { return isNarrow() && !scales; }
  int64_t lineBytes() const;
  /// A reader starts at a multiple of so many lines.
  int64_t linesInStep() const { return subByte ? subByte->step() : 1; }
  std::string name() const;
};

/// Where one panel starts. What its format lacks is any pointer.
struct PanelPointers {
  Val values;
  Val zeros;
  Val scales;
};

/// The hardware's prefetcher stops at the end of each page. This is far enough ahead to cover the
/// wait for memory at one core's rate, and little is wasted at the end of a thread's share.
inline constexpr int64_t bytesAhead = 4096;
/// A core reads two streams from memory faster than one: by a tenth or more on Zen 3. Four gain
/// nothing further.
inline constexpr int64_t mostStreams = 2;

/// Widens the lines of a panel to f32, in registers.
class PanelReader {
public:
  PanelReader(const PanelFormat &format, const PanelPointers &panel)
      : code(panel.values.code()), format(format), panel(panel) {}

  using GroupBody = function_ref<Vals(Val begin, Val end, ArrayRef<Val>)>;
  /// Cuts the depth from `begin` to `end` into groups, which have one scale and zero point.
  Vals forEachGroup(Val begin, Val end, ArrayRef<Val> carried, GroupBody body) {
    return forEachGroup(*this, begin, end, carried, body);
  }
  /// The same for readers of one weight that go in step.
  static Vals forEachGroup(llvm::MutableArrayRef<PanelReader> readers, Val begin, Val end,
                           ArrayRef<Val> carried, GroupBody body);
  /// Loads the scale and the zero point of that group.
  void startGroup(Val group);
  /// Those of the group, or null where there are none.
  Val zero() const { return groupZero; }
  Val scale() const { return groupScale; }
  /// A bound on the magnitude of the group's codes, less their zero point.
  Val largestLine() const;
  /// The lines from `k + offset` on that share their words: one, or four of sub-byte codes. They
  /// are less their zero point, but not scaled.
  Vals read(Val k, int64_t offset = 0);
  /// The same, perhaps with the columns in another order, which `inOrder` undoes.
  Vals readInAnyOrder(Val k, int64_t offset);
  Val inOrder(Val columns) const;
  /// For sub-byte codes: words with the codes of those four lines, for `lanes` columns from
  /// `column` on.
  Val readBytes(Val k, int64_t offset, int64_t column, unsigned lanes);
  /// For bytes: the codes of the line `k + offset`.
  Val readInt16(Val k, int64_t offset);
  /// Where the line `k` lies.
  Val lineAt(Val k);
  /// Prefetches for a reader that goes on from `count` lines at `k`, through the panels after. It
  /// is one of so many `streams`.
  void fetchAhead(Val k, int64_t count, int64_t streams);
  /// The panel that comes so many `panels` after this one.
  PanelPointers after(Val depth, Val panels);

private:
  bool readsEvenColumnsFirst() const;
  Val groupAt(Val start, DType dtype, Val group);
  Val load(Val pointer, DType dtype);
  Val centred(Val codes, int64_t mask);

  Code &code;
  const PanelFormat &format;
  PanelPointers panel;
  Val groupScale;
  Val groupZero;
};

/// Visits the panels that hold `width` columns, with the first column of each.
void forEachPanel(const PanelFormat &format, const PanelPointers &first, Val depth, Val width,
                  function_ref<void(PanelReader &, Val column)> visit);

/// The same in two streams: one panel from each half of the width at a time, and then the odd one.
void forEachPanelPair(
    const PanelFormat &format, const PanelPointers &first, Val depth, Val width,
    function_ref<void(llvm::MutableArrayRef<PanelReader>, ArrayRef<Val> columns)> visit);

/// Writes the lines from `begin` to `end` of those panels as f32, `panelStride` floats apart.
void widenPanels(EmitContext &context, const PanelFormat &format, const PanelPointers &first,
                 Val depth, Val width, Val begin, Val end, Val widened, Val panelStride);

} // namespace tenon::cpu
