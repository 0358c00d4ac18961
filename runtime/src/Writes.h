#pragma once

#include "Model.h"

namespace tenon::runtime {

/// What a model writes to: its caller's inputs, and the state of one session. Compiled code changes
/// neither. It returns their new values as outputs after the model's own, which are put in place
/// here once the call has succeeded.
class Writes {
public:
  explicit Writes(const Model &model);

  /// The argument of the compiled code for the state tensor `index`.
  TenonArgument stateArgument(size_t index) const;
  void resetState();

  /// Fails if an input that is written shares memory with another.
  void checkOverlap(std::span<const TenonTensor> inputs) const;
  /// Whether a value of `shape` can replace the target of the write `index`.
  bool fits(size_t index, std::span<const TenonTensor> inputs,
            std::span<const int64_t> shape) const;
  /// Takes over `data`, an output's memory.
  void commit(size_t index, std::span<const TenonTensor> inputs, void *data) noexcept;

private:
  struct Free {
    void operator()(void *data) const;
  };

  const Model &model;
  /// Null until it is first written, as the initial value is read from the weights.
  std::vector<std::unique_ptr<void, Free>> state;
};

} // namespace tenon::runtime
