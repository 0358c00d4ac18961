/// GEMV: with few rows, as in a step of decoding, a product takes as long as reading its right
/// operand. These loops read that once, in order and where it lies, and pack nothing.

#pragma once

#include "cpu/kernels/gemm/PanelReader.h"
#include "cpu/partition/Partition.h"

namespace tenon::cpu {

/// Up to MR rows of a block.
struct GemvStrip {
  /// A pointer to each row's run of `depth` floats.
  Val rows;
  Val height;
  Val depth;
  Val width;
  /// Each row has room for whole panels.
  Val sums;
  Val sumStride;

  Val runOf(Val row) const;
  /// Calls a function that kernels share, with the strip and with `more`.
  void callShared(EmitContext &context, StringRef name, ArrayRef<Val> more,
                  function_ref<void(Code &, const GemvStrip &, ArrayRef<Val>)> emitBody) const;
};

/// For GEMV, the depth of a weight and its groups are multiples of this.
inline constexpr int64_t gemvUnroll = 8;

/// For a weight in panels. `heights` are those that the strip can have. It takes the `steps` of
/// depth, which are whole parts of `depth`. Each part is summed from 0, and then added to those
/// before.
void emitPackedGemv(EmitContext &context, const GemvStrip &strip, ArrayRef<int64_t> heights,
                    const Split &depth, Range<Val> steps, const PanelFormat &format,
                    const PanelPointers &first);

/// The panels that several strips read at a time. With one in one register, a strip would have too
/// few sums to keep the pipes full.
inline int64_t panelsInStrip(const Target &target) {
  return target.floatsInRegister < panelWidth ? 1 : mostStreams;
}

/// For one of several strips that read a weight of a half type in turn. It sums in the order of
/// GEMM, whose K blocks are the parts of `depth`. It prefetches from `later` on, `step` bytes for
/// each line.
void emitGemvOfHalves(EmitContext &context, const GemvStrip &strip, const Split &depth,
                      const PanelFormat &format, const PanelPointers &first, Val later, Val step);

} // namespace tenon::cpu
