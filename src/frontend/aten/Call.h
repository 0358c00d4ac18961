#pragma once

#include "frontend/aten/Value.h"

namespace tenon::aten {

/// What a rule sees of an op: its arguments, in the order of PyTorch's schema. One of the wrong
/// kind throws an `Error`, and so does a `None` where no `otherwise` is given.
struct Call {
  Values arguments;
  /// The rank that the file declares for the first result.
  std::optional<int64_t> declaredRank;
  /// How many items the file takes from the result, if that is a list.
  std::optional<int64_t> declaredCount;
  /// The model's state of random numbers: see `drawsName`.
  Value draws;

  /// `None` beyond the last.
  const Value &value(size_t position) const;
  bool has(size_t position) const { return !value(position).isNone(); }

  /// A tensor's present value. A number is a `Bool`, `I64` or `F64` scalar.
  Tensor operator[](size_t position) const;
  /// Absent for `None`.
  Tensor optional(size_t position) const;
  /// A tensor that must have the rank `rank`.
  Tensor ranked(size_t position, int64_t rank) const;
  /// A number or a tensor of one element, as a scalar of `dtype`. A number must fit.
  Tensor scalar(size_t position, DType dtype, std::optional<double> otherwise = {}) const;
  /// In which a `None` is absent.
  Tensors optionalTensors(size_t position) const;
  Tensors tensors(size_t position) const;
  /// A tensor as memory, to view it or to ask for its shape alone.
  const Alias &alias(size_t position) const;

  // These may be known only at run time. One integer counts as a list of one.
  Dim dim(size_t position, std::optional<Dim> otherwise = {}) const;
  Dims dims(size_t position) const;

  // These must be known when compiling.
  int64_t integer(size_t position, std::optional<int64_t> otherwise = {}) const;
  /// Empty for `None`.
  Sizes integers(size_t position) const;
  /// `count` integers, where one stands for all, and none for `otherwise`.
  Sizes integers(size_t position, int64_t count, std::optional<int64_t> otherwise = {}) const;
  /// An axis of the first argument, counted from the start. A scalar has the axis 0.
  int64_t axis(size_t position, std::optional<int64_t> otherwise = {}) const;
  bool flag(size_t position, bool otherwise = false) const;
  double real(size_t position, std::optional<double> otherwise = {}) const;
  StringRef text(size_t position, std::optional<StringRef> otherwise = {}) const;
  /// From its number in `torch.ScalarType`.
  DType dtype(size_t position, std::optional<DType> otherwise = {}) const;

private:
  const Value &required(size_t position) const;
};

/// Its number in `torch.ScalarType`.
int64_t scalarTypeOf(DType dtype);

} // namespace tenon::aten
