#pragma once

#include "MemoryBudget.h"
#include "Model.h"
#include "StateTensor.h"
#include "UndoLog.h"

namespace tenon::runtime {

/// The tensors that one session keeps from call to call.
class State {
public:
  explicit State(const Model &model);

  /// Fills in the state's `arguments` for a call, after the caller's.
  void bind(const Signature &signature, std::span<TenonArgument> arguments, MemoryBudget &budget);
  /// Makes room for a call to append up to `length`, and returns where the buffer `argument` lies.
  TenonArgument extend(const Signature &signature, size_t argument, int64_t length,
                       MemoryBudget &budget);
  /// If the call succeeds, the buffer `argument` keeps only its last `count` positions.
  void slide(const Signature &signature, size_t argument, int64_t count) noexcept;
  /// Keeps the elements of `argument` that the call is about to overwrite: see `saveState`.
  void save(const Signature &signature, size_t argument, std::span<const int64_t> starts,
            int64_t length, MemoryBudget &budget);
  /// Puts back what a call that has failed has overwritten.
  void undo() noexcept { overwritten.restore(); }
  /// Takes `result` of a call that has succeeded. One that was written in place has no `value`.
  void commit(const Signature &signature, size_t result, std::span<const int64_t> shape,
              OwnedOutput value) noexcept;

  void reset();
  int64_t length() const;
  void truncate(int64_t length);
  void reorder(std::span<const int64_t> rows);
  /// Copies in a row of `source`, which is another session's state for the same model.
  void addRow(const State &source, int64_t row);
  void keepLast(int64_t length);
  bool has(int64_t position) const { return position >= 0 && position < std::ssize(slots); }
  /// A copy, whose `data` is the caller's.
  TenonTensor get(size_t position);
  void set(size_t position, const TenonTensor &value);

private:
  struct Slot {
    StateTensor tensor;
    /// If not, the next call gives it its first value, sized by that call's inputs.
    bool isSet = false;
    /// The length that the running call appends up to, and how much of that stays if it succeeds.
    int64_t nextLength = 0, nextKept = 0;
    /// The positions that a window has left behind.
    int64_t dropped = 0;
    /// Whether it was given a value, which may have left more behind.
    bool hasUnknownStart = false;

    int64_t length() const { return dropped + tensor.length(); }
  };

  void start(Slot &slot, const Manifest::Port &port, std::span<const TenonArgument> arguments);
  void requireWholeWindows() const;
  void requireBatch(const char *verb) const;
  /// The place of `row` on the batch axis of the tensor `position`.
  int64_t startOfRow(size_t position, int64_t row) const;

  const Model &model;
  std::vector<Slot> slots;
  UndoLog overwritten;
};

} // namespace tenon::runtime
