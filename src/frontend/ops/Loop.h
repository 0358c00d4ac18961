#pragma once

#include "frontend/ops/Value.h"

namespace tenon {

struct Iteration {
  Values carried;
  /// Of one step: tensors to collect. Of a whole loop: those of all steps, along a new first axis.
  Tensors collected;
  /// Of one step: whether to go on, as a boolean scalar. Absent means yes.
  Tensor proceeds;
};

struct Loop {
  /// The most steps to take.
  std::optional<Dim> limit;
  /// Whether to take a first step, as a boolean scalar. Absent means yes.
  Tensor starts;
  Values initial;
  /// Whether the body collects anything. It is then built once more, to learn those types first.
  bool collects = false;
};

/// The steps of the loops whose bodies are being built, outermost first.
ArrayRef<Dim> enclosingSteps();

Iteration runLoop(const Loop &loop, function_ref<Iteration(Dim step, ArrayRef<Value>)> body);

} // namespace tenon
