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
  bool has(int64_t position) const { return position >= 0 && position < std::ssize(slots); }
  /// A copy, whose `data` is the caller's.
  TenonTensor get(size_t position);
  void set(size_t position, const TenonTensor &value);

private:
  struct Slot {
    StateTensor tensor;
    /// If not, the next call gives it its first value, sized by that call's inputs.
    bool isSet = false;
    /// The length that the append axis will have if the running call succeeds.
    int64_t nextLength = 0;
  };

  void start(Slot &slot, const Manifest::Port &port, std::span<const TenonArgument> arguments);

  const Model &model;
  std::vector<Slot> slots;
  UndoLog overwritten;
};

} // namespace tenon::runtime
