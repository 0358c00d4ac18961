/// IREE copies a cheap op whose result is wider than its inputs into each kernel that reads it. If
/// that reads it by `tensor.extract`, or in a reduction, the copy's result stays whole: on the
/// stack or in shared memory, where a dynamic size has no room. So readers compute its elements
/// themselves, which also moves fewer bytes on any back end.

#pragma once

#include "exporters/View.h"
#include "exporters/linalg/Code.h"

namespace tenon::linalg {

class Widenings {
public:
  explicit Widenings(Code &code) : code(code) {}

  /// `tensor` is the result of a parallel `linalg.generic` of `inputs`. `isMerged` says that it has
  /// taken in other widenings.
  void consider(Value tensor, ArrayRef<View> inputs, bool isMerged);
  /// Treats it as a widening, whatever it computes.
  void add(Value tensor, ArrayRef<View> inputs) { inputsOf[tensor].assign(inputs); }
  bool contains(Value tensor) const { return inputsOf.contains(tensor); }
  /// The tensors to read for `view`, under its axes: the inputs of a widening, or else itself.
  SmallVector<View> sourcesOf(const View &view) const;
  /// The element of `view` at `index`. Takes those of its sources from the front of `elements`.
  Value compute(const View &view, ValueRange index, ValueRange &elements);

private:
  Code &code;
  DenseMap<Value, SmallVector<View>> inputsOf;
  /// Results of indices and gathers alone. Fused into a reader, they leave it no input.
  DenseSet<Value> withoutInputs;
};

} // namespace tenon::linalg
