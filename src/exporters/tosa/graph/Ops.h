/// TOSA's ops, as functions that work out the shape and fold what they can.

#pragma once

#include "exporters/tosa/graph/Code.h"

namespace tenon::tosa {

/// A wire, or a number that takes the dtype of the other operands.
struct Input {
  Input(Wire wire) : wire(std::move(wire)) {}
  template <typename T>
    requires std::is_arithmetic_v<T>
  Input(T number) : number(static_cast<double>(number)) {}

  Wire wire;
  double number = 0;
};

/// Operands have one rank. Their axes of size 1 are broadcast.
Wire elementwise(StringRef name, ArrayRef<Input> operands, Attributes attributes = {});
Wire comparison(StringRef name, const Input &a, const Input &b);
Wire choose(const Wire &test, const Input &a, const Input &b);
/// A float is rounded to the nearest integer, and saturates. An integer keeps its low bits.
Wire cast(const Wire &x, DType dtype);
Wire clamp(const Wire &x, double low, double high);

inline Wire operator+(const Input &a, const Input &b) { return elementwise("add", {a, b}); }
inline Wire operator-(const Input &a, const Input &b) { return elementwise("sub", {a, b}); }
inline Wire operator*(const Input &a, const Input &b) { return elementwise("mul", {a, b}); }
inline Wire operator<(const Input &a, const Input &b) { return comparison("greater", b, a); }
inline Wire operator<=(const Input &a, const Input &b) { return comparison("greater_equal", b, a); }
inline Wire isEqual(const Input &a, const Input &b) { return comparison("equal", a, b); }
Wire operator-(const Wire &x);
// On booleans and on integers.
Wire operator&(const Wire &a, const Input &b);
Wire operator|(const Wire &a, const Input &b);
Wire operator^(const Wire &a, const Input &b);
Wire operator~(const Wire &x);

/// At most one dim of `shape` is dynamic, unless it is the shape of `x`.
Wire reshape(const Wire &x, ArrayRef<Dim> shape);
Wire transpose(const Wire &x, ArrayRef<int64_t> permutation);
/// A dynamic `size` reaches the end of the axis.
Wire slice(const Wire &x, int64_t axis, int64_t start, Dim size);
Wire reverse(const Wire &x, int64_t axis);
/// `padding` has the low and the high side of each axis. `value` is a uniform constant.
Wire pad(const Wire &x, ArrayRef<int64_t> padding, const Wire &value);
Wire concat(ArrayRef<Wire> parts, int64_t axis);
/// Repeats an axis of size 1.
Wire broadcast(const Wire &x, int64_t axis, Dim size);
Wire reduce(StringRef name, const Wire &x, int64_t axis);
/// `[n, k, c]` at the indices `[n, w]`, giving `[n, w, c]`.
Wire gather(const Wire &values, const Wire &indices);
/// The reverse of `gather`. No index may be repeated.
Wire scatter(const Wire &values, const Wire &indices, const Wire &updates);

} // namespace tenon::tosa
