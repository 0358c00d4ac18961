#pragma once

#include "cpu/kernels/gemm/MicrokernelEmitter.h"
#include "cpu/partition/Gemm.h"

namespace tenon::cpu {

/// The panels that will be needed next. Each strip fetches its share of them, which hides the wait
/// for memory.
struct Prefetch {
  /// Null for none.
  Val panels;
  Val panelBytes;
  /// Whether there are fewer calls of the microkernel than panels.
  Val hasFewCalls;
  /// The bytes for each step of depth.
  Val step;
};

/// The `turnSteps` of a microkernel that `unrolls`.
int64_t turnStepsOf(const TileShape &shape, const Target &target);

/// Covers a block of sums with calls of a microkernel. The rows are cut into strips of MR, and each
/// strip into tiles of NR columns.
class Macrokernel {
public:
  /// For a result of `rows` by `columns`, of which a block has at most `mostRows` rows.
  Macrokernel(EmitContext &context, Dim rows, Dim columns, const DotSpec &spec,
              int64_t mostRows = anyRows);

  /// Lets a block have any number of rows, where the whole has a constant number.
  void allowAnyHeight() { isCutAnywhere = cutsStrips(rows, mr()); }

  int64_t mr() const { return microkernel.stripRows ? microkernel.stripRows : context.target.mr; }
  Int16Layout int16Layout() const { return microkernel.int16Layout; }
  bool isInt16() const { return microkernel.arithmetic == Arithmetic::Int16; }
  /// NC: the columns of each block but the last.
  int64_t blockWidth() const;
  /// The first row of strip `number` among `count` rows, and its end.
  std::pair<Val, Val> locateStrip(Val number, Val count) const;
  /// Shares `panels` out among `strips`. This divides, so it belongs outside the loop over them.
  Prefetch share(Val panels, int64_t lineBytes, Val panelBytes, Val strips) const;
  void emit(const Strip &strip, Val number, const Prefetch &prefetch);

private:
  /// A lower strip has too few sums to hide the latency of FMA, and takes rows from the one before.
  int64_t lowestStrip() const { return 2 * mr() / 3; }
  Sizes heights() const;
  /// The function for a tile. `saturates` may be null.
  Val choose(Val height, Val panels, int64_t fetchedPanels, Val saturates);
  /// In place of the whole tile's `function`, one that takes several steps in a turn.
  Val unrolled(Val function, Val prefetchStep, int64_t fetchedPanels);

  EmitContext &context;
  Dim rows;
  Dim panels;
  int64_t blockPanels;
  int64_t tilePanels;
  DotSpec spec;
  bool isCutAnywhere = false;
  const Microkernel &microkernel;
};

} // namespace tenon::cpu
