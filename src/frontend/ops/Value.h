#pragma once

#include "frontend/ops/Sequence.h"

#include <memory>

namespace tenon {

/// What flows along an edge of a source graph: a tensor or a sequence, either of which may be
/// optional. A default one is an omitted input or output.
struct Value {
  Value() = default;
  Value(Tensor tensor) : tensor(tensor) {}
  Value(Sequence sequence) : sequence(std::make_shared<Sequence>(std::move(sequence))) {}

  explicit operator bool() const { return tensor || sequence; }
  bool isPlainTensor() const { return tensor && !isPresent && !shape; }
  /// Throws an `Error` about `subject` if this is no plain tensor.
  Tensor asTensor(StringRef subject) const;

  Tensor tensor;
  std::shared_ptr<const Sequence> sequence;
  /// Of an optional: a boolean scalar. Where it is false, the content only stands for its type.
  Tensor isPresent;
  /// Of a model's output whose rank varies: its shape. `tensor` then has its elements, as a vector.
  Tensor shape;
};

raw_ostream &operator<<(raw_ostream &stream, const Value &value);

/// Converts from whatever is natural for a rule to return.
struct Values : SmallVector<Value, 2> {
  Values() = default;
  Values(std::initializer_list<Value> values) : SmallVector(values) {}
  Values(ArrayRef<Value> values) : SmallVector(values) {}
  Values(const Tensors &tensors) : SmallVector(tensors.begin(), tensors.end()) {}
  Values(Tensor tensor) : SmallVector{tensor} {}
  Values(Sequence sequence) : SmallVector{std::move(sequence)} {}
  Values(Value value) : SmallVector{std::move(value)} {}
};

} // namespace tenon
