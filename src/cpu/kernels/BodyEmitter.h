#pragma once

#include "cpu/codegen/DimEmitter.h"
#include "cpu/kernels/Task.h"
#include "fusion/Body.h"

namespace tenon::cpu {

/// Loops take this many elements at a time on every target, in as many registers as that needs. So
/// sums are grouped alike everywhere, and AVX2 gets two independent chains of instructions.
inline constexpr unsigned standardLanes = 16;

/// Emits the ops of a scalar body. Inside `vectorLoop`, what depends on that loop's index is a
/// vector, and all else stays scalar.
class BodyEmitter final : public DimEmitter {
public:
  explicit BodyEmitter(Task &task);

  void setSymbol(Dim symbol, Val value) { symbols[symbol] = value; }
  /// From now on `index` stands for `meaning`, which can simplify addresses and decide guards.
  void spell(Dim index, Dim meaning) { spellings[index] = meaning; }
  /// Spells the indices of `axes` as the digits of `position`, so that addresses which put them
  /// together again need no division.
  void spell(const AxisGroup &axes, Dim position);
  /// The same with a new symbol, which it returns.
  Dim merge(const AxisGroup &axes);
  /// From now on `tensor` lies at `memory`, with `shift` added to each address.
  void relocate(mlir::Value tensor, Val memory, Dim shift) { relocated[tensor] = {memory, shift}; }
  /// Memory of this thread's own, unless the task shares it.
  Val scratch(Dim bytes);
  void setValue(mlir::Value scalar, Val value) { values[scalar] = value; }
  Val valueOf(mlir::Value scalar) const { return values.at(scalar); }

  const Facts &known() const { return facts; }
  Dim resolve(Dim dim) const { return facts.simplify(substitute(dim, spellings)); }
  /// The value of a dim of the body.
  Val index(Dim dim) { return emit(resolve(dim)); }
  Val emit(Dim dim) override;
  /// The range of `item` on each axis of `partition`.
  SmallVector<Range<Val>, 4> rangesOf(const Partition &partition, Val item);
  void emitOp(mlir::Operation *op);

  /// The address of an element, where `address` is the same for all lanes.
  Val pointerTo(mlir::Value tensor, Dim address);
  /// Where the run of up to `length` words that starts with `factor` lies.
  /// In a vector loop, there is one for each lane unless it `isOfFirstLane`.
  Val pointerTo(const GuardedLoad &factor, int64_t length, bool isOfFirstLane = false);
  /// The lanes of `factor`, which lie at fixed distances and share their guard.
  Val loadRun(const GuardedLoad &factor, DType dtype);
  /// `length` words of which each byte is `fill`.
  Val filled(int64_t length, uint8_t fill);
  void store(Val value, mlir::Value tensor, Dim address);
  /// In each lane, the values lie side by side from `address` on, and the next lane's follow.
  void storeInterleaved(ArrayRef<Val> parts, mlir::Value tensor, Dim address);

  /// The element of a contraction whose `tn.dot` has the value `sum`.
  Val emitElement(GenerateOp kernel, Val sum);
  /// Stores that element.
  void emitEpilogue(GenerateOp kernel, Val sum);
  /// The same for the current lanes, in a row whose sums lie at `sums` from the column `begin` on.
  void emitEpilogueInLanes(GenerateOp kernel, Val begin, Val sums);
  /// The same for the columns from `begin` to `end`, whose sums lie at `sums`.
  void emitEpilogues(GenerateOp kernel, Val begin, Val end, Val sums);

  /// Runs `body` with `index` as `lanes` values at a time. `begin` is a multiple of `lanes`, and so
  /// is `end` unless it is `extent`. The last turn may have lanes masked; they keep what they
  /// carry.
  Vals vectorLoop(Dim index, Val begin, Val end, Dim extent, unsigned lanes, ArrayRef<Val> carried,
                  function_ref<Vals(Val start, ArrayRef<Val>)> body);

  /// The value of `op`, which has a `reductionOf`, by a vector loop. Each turn first runs
  /// `beforeTurn`.
  Val emitVectorReduction(FoldOp op, function_ref<void()> beforeTurn = nullptr);
  /// Runs `body` in the current turn of the vector loop of `other`, with `index` as its index.
  void inLanesOf(const BodyEmitter &other, Dim index, function_ref<void()> body);
  /// Runs `body` as a masked turn of a vector loop, which has `index` from `start` to before `end`.
  /// Loads in it need `start` to be a multiple of `count`.
  void inTurn(Dim index, Val start, Val end, unsigned count, function_ref<void()> body);

private:
  /// The innermost vector loop.
  struct Lanes {
    unsigned count = 1;
    Dim index;
    /// The index in lane 0.
    Val start;
    /// Which lanes count, or null for all. At least one does.
    Val mask;
  };

  /// An element in memory. Its address is resolved.
  struct Place {
    Val memory;
    llvm::Type *element;
    Dim address;
  };

  Val valueOfSymbol(Dim symbol) override;
  bool varies(Dim dim) const;
  bool varies(mlir::Operation *op) const;
  Val masked(Val condition) const { return lanes.mask ? lanes.mask & condition : condition; }

  // BodyEmitter.cpp
  Val emitMap(MapOp op);
  void emitRequire(RequireOp op);
  /// Gives each result `width` lanes.
  Vals emitRegion(mlir::Region &region, unsigned width);
  Vals emitIf(IfOp op);

  // Folds.cpp
  Vals emitFold(FoldOp op);
  Vals emitStep(FoldOp op, ArrayRef<Val> carried);
  /// Has `loop` cover `count` terms, in parts that keep a sum accurate and the call stoppable.
  Vals emitTurns(FoldOp op, Val count, int64_t termsInTurn, ArrayRef<Val> initial,
                 function_ref<Vals(Val begin, Val end, ArrayRef<Val>)> loop);

  // Accesses.cpp
  std::optional<Dim> strideAcrossLanes(Dim address);
  /// The distance from the first lane's element to that of each lane that counts, if those are the
  /// same in every turn.
  std::optional<Sizes> offsetsAcrossLanes(Dim address);
  /// Where an element of `part` lies in the concatenation that it goes into, from the part's start.
  Dim addressInWhole(mlir::Value part, Dim address);
  Place locate(mlir::Value tensor, Dim address);
  Val pointerAt(const Place &place);
  Val pointerInFirstLane(const Place &place);
  Val pointersInLanes(const Place &place, std::optional<Dim> stride);
  Val loadLanes(llvm::Type *element, Val pointer);
  Val emitLoad(LoadOp op);

  Task &task;
  DenseMap<mlir::Value, Val> values;
  DenseMap<Dim, Val> symbols;
  Substitution spellings;
  DenseMap<mlir::Value, std::pair<Val, Dim>> relocated;
  Lanes lanes;
};

/// The function by which `op` combines its terms, if it may be regrouped and has no inner loop.
std::optional<Function> reductionOf(FoldOp op);

/// Whether `op` has a check, which could stop the call.
bool mayFail(mlir::Operation *op);

/// Whether `address` steps by 0 or 1 as `index` counts up.
bool isDense(Dim address, Dim index, const Facts &facts);
/// Whether that is not so for some load in `op`.
bool hasStridedLoad(mlir::Operation *op, Dim index, const Facts &facts);

} // namespace tenon::cpu
