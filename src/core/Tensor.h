/// How programs in the core dialect are written. Each function here checks its operands, works out
/// the shape, folds what it can, and adds the rest to the current `Builder`. A mistake throws an
/// `Error`. This header includes no MLIR, so that rules compile quickly.

#pragma once

#include "core/Function.h"
#include "dim/Facts.h"

namespace tenon {

using Axes = SmallVector<int64_t, 4>;
/// A position in a tensor: one dim for each axis.
using Index = ArrayRef<Dim>;

/// A value of the program that is being built. One of rank 0 is a scalar. A default one is absent.
class Tensor {
public:
  Tensor() = default;
  explicit Tensor(const void *value) : value(value) {}
  explicit operator bool() const { return value != nullptr; }
  const void *opaque() const { return value; }
  /// Whether they are the same value of the program; `equal` compares elements.
  bool operator==(const Tensor &) const = default;

  DType dtype() const;
  /// Simplified by what is known now.
  Dims shape() const;
  int64_t rank() const;
  /// A negative axis counts from the end, here and in every function below.
  Dim dim(int64_t axis) const;
  /// `axis` counted from the start. Throws if it is out of range.
  int64_t axis(int64_t axis) const;
  Dim count() const { return product(shape()); }

  /// The elements, if this is a constant. Ops on small constants give constants.
  std::optional<Array> constant() const;
  /// The elements as dims, if this is a small integer or boolean tensor made from constants and
  /// shapes.
  std::optional<Dims> carried() const;
  /// The one value that every element has, if that is a constant.
  std::optional<double> uniformValue() const;

  /// The scalar at `index`, inside the body of `generate` or `update`. The index is not checked:
  /// pass one that comes from data through `checkedIndex`.
  Tensor at(Index index) const;

private:
  const void *value = nullptr;
};

using Tensors = SmallVector<Tensor, 4>;

/// Prints the type, as `f32[batch, 768]`.
raw_ostream &operator<<(raw_ostream &stream, Tensor tensor);

//===--- Facts --------------------------------------------------------------------------------===//

Proof prove(Condition condition);
inline bool proves(Condition condition) { return prove(condition) == Proof::Yes; }
Dim simplify(Dim dim);

/// Text in which dims stay dims, so that a run-time error can show their values.
struct Message {
  /// One more than `values`, which go between them.
  SmallVector<std::string, 2> pieces{""};
  Dims values;

  Message() = default;
  /// Puts the next part in place of each `{}`.
  Message(StringRef pattern, ArrayRef<Message> parts);
  explicit Message(Dim dim) : pieces{"", ""}, values{dim} {}
  /// A shape.
  explicit Message(ArrayRef<Dim> dims);
  explicit Message(StringRef text) : pieces{text.str()} {}

  void append(const Message &other);
  std::string str() const;
};

void require(Condition condition, const Message &otherwise);

/// Makes `condition` a fact. Proved, it costs nothing. Disproved, it throws (in a branch or a
/// loop it fails when that runs). Otherwise it is checked at run time. The parts are dims, shapes
/// and strings: `require(eq(a, b), "cannot multiply {} by {}", x.shape(), y.shape())`.
template <typename... Parts>
void require(Condition condition, const char *otherwise, const Parts &...parts) {
  if (!proves(condition))
    require(condition, Message(otherwise, {Message(parts)...}));
}

/// The value of an integer or boolean tensor of one element: its carried dim, or else a new symbol.
Dim bind(Tensor scalar);
/// The elements of an integer tensor of constant shape, each as by `bind`.
Dims bindAll(Tensor tensor);
/// Binds a scalar, requires `-size <= index < size`, and counts a negative one from the end.
Dim checkedIndex(Tensor index, Dim size);

//===--- Sources ------------------------------------------------------------------------------===//

/// A large array is referred to, not copied.
Tensor constant(const Array &array);
Tensor scalar(double value, DType dtype);
/// The dim's value, converted to `dtype`. It is exact for integers.
Tensor fromDim(Dim dim, DType dtype = DType::I64);
/// An `I64` vector.
Tensor fromDims(ArrayRef<Dim> dims);
/// A boolean scalar: whether all the conditions hold.
Tensor holds(ArrayRef<Condition> conditions);
/// 0, 1, ..., `count - 1` as `I64`.
Tensor iota(Dim count);
Tensor full(ArrayRef<Dim> shape, double value, DType dtype);

//===--- Views --------------------------------------------------------------------------------===//

/// Requires sizes that are not negative, and the same number of elements.
Tensor reshape(Tensor x, ArrayRef<Dim> shape);
/// Adds axes of size 1. `axes` are positions in the result.
Tensor unsqueeze(Tensor x, ArrayRef<int64_t> axes);
/// Removes axes, and requires that they have size 1.
Tensor squeeze(Tensor x, ArrayRef<int64_t> axes);
/// Axis `i` of the result is axis `permutation[i]` of `x`.
Tensor transpose(Tensor x, ArrayRef<int64_t> permutation);
Tensor moveAxis(Tensor x, int64_t from, int64_t to);
/// NumPy's rule. Requires that the shapes fit together.
Dims broadcastShapes(ArrayRef<Dim> a, ArrayRef<Dim> b);
/// Aligns the last axes, and requires each dim of `x` to be 1 or the target's.
Tensor broadcastTo(Tensor x, ArrayRef<Dim> shape);
/// `size` elements of `axis`, from `start` and `step` apart. The caller sees to it that they lie
/// inside `x`: nothing is clamped or checked. The step may be negative.
Tensor slice(Tensor x, int64_t axis, Dim start, Dim size, Dim step = 1);
/// Adds `low[i]` and `high[i]` copies of the scalar `value` around each axis. Negative ones crop.
Tensor pad(Tensor x, ArrayRef<Dim> low, ArrayRef<Dim> high, Tensor value);
Tensor concat(ArrayRef<Tensor> parts, int64_t axis);
/// `x` under the type `shape`. Requires that its dims equal those.
Tensor withShape(Tensor x, ArrayRef<Dim> shape);

//===--- Pointwise ----------------------------------------------------------------------------===//

/// A tensor, or a number that takes the dtype of the other operands.
struct Operand {
  Operand(Tensor tensor) : tensor(tensor) {}
  template <typename T>
    requires std::is_arithmetic_v<T>
  Operand(T number) : number(static_cast<double>(number)) {}

  Tensor tensor;
  double number = 0;
};

/// Broadcasts as NumPy does, and promotes nothing: dtypes that differ are an error.
Tensor map(Function function, ArrayRef<Operand> operands);
Tensor convert(Tensor x, DType dtype);
Tensor bitcast(Tensor x, DType dtype);

inline Tensor operator+(Operand a, Operand b) { return map(Function::Add, {a, b}); }
inline Tensor operator-(Operand a, Operand b) { return map(Function::Sub, {a, b}); }
inline Tensor operator*(Operand a, Operand b) { return map(Function::Mul, {a, b}); }
inline Tensor operator/(Operand a, Operand b) { return map(Function::Div, {a, b}); }
inline Tensor operator-(Tensor x) { return map(Function::Neg, {x}); }
inline Tensor operator&(Operand a, Operand b) { return map(Function::And, {a, b}); }
inline Tensor operator|(Operand a, Operand b) { return map(Function::Or, {a, b}); }
inline Tensor operator^(Operand a, Operand b) { return map(Function::Xor, {a, b}); }
inline Tensor operator~(Tensor x) { return map(Function::Not, {x}); }
inline Tensor operator<(Operand a, Operand b) { return map(Function::Less, {a, b}); }
inline Tensor operator<=(Operand a, Operand b) { return map(Function::LessEqual, {a, b}); }
inline Tensor operator>(Operand a, Operand b) { return b < a; }
inline Tensor operator>=(Operand a, Operand b) { return b <= a; }
inline Tensor equal(Operand a, Operand b) { return map(Function::Equal, {a, b}); }
inline Tensor minimum(Operand a, Operand b) { return map(Function::Min, {a, b}); }
inline Tensor maximum(Operand a, Operand b) { return map(Function::Max, {a, b}); }
inline Tensor where(Tensor test, Operand a, Operand b) {
  return map(Function::Select, {test, a, b});
}
inline Tensor abs(Tensor x) { return map(Function::Abs, {x}); }
inline Tensor floor(Tensor x) { return map(Function::Floor, {x}); }
inline Tensor sqrt(Tensor x) { return map(Function::Sqrt, {x}); }
inline Tensor exp(Tensor x) { return map(Function::Exp, {x}); }
inline Tensor log(Tensor x) { return map(Function::Log, {x}); }
inline Tensor tanh(Tensor x) { return map(Function::Tanh, {x}); }
inline Tensor erf(Tensor x) { return map(Function::Erf, {x}); }

//===--- Indexing, reductions and contractions ------------------------------------------------===//

/// Replaces `axis` by the axes of `indices`, which are checked as by `checkedIndex`.
Tensor gather(Tensor x, Tensor indices, int64_t axis);

/// Combines `axes` by add, mul, min or max, in any order, and leaves them with size 1.
Tensor reduce(Function function, Tensor x, ArrayRef<int64_t> axes);

/// The positions of the `count` smallest `I64` keys along the last axis, stably sorted.
Tensor argsort(Tensor keys, Dim count);

/// `[..., m, k] x [..., k, n]`, with broadcast batch axes. Both ranks are at least 2.
Tensor matmul(Tensor a, Tensor b);

/// How a window moves over each spatial axis.
struct Window {
  Sizes strides;
  Sizes dilations;
  Dims low;
  Dims high;
};

/// A convolution with zero padding, channels last: `x` is `[batch, spatial..., channels]`, and
/// `weights` is `[window..., channels / groups, filters]`.
Tensor convolution(Tensor x, Tensor weights, const Window &window, int64_t groups);

//===--- Scalar bodies ------------------------------------------------------------------------===//
// A body works on scalars, with the pointwise functions, `Tensor::at`, `fromDim`, `bind`,
// `require`, `ifElse` and `fold`. Build whole tensors before it, not in it.

/// The tensor whose element at each index is `element(index)`.
Tensor generate(ArrayRef<Dim> shape, function_ref<Tensor(Index)> element);

/// Starts from the scalars `initial`, and takes `step(k, previous)` for each `k` below `count`. A
/// step of the form `add(previous, term)`, or mul, min or max, may be regrouped.
Tensors fold(Dim count, ArrayRef<Tensor> initial,
             function_ref<Tensors(Dim, ArrayRef<Tensor>)> step);
/// Combines `term(index)` over all of `extents` by add, mul, min or max, from the scalar `initial`.
Tensor foldOver(Function function, ArrayRef<Dim> extents, Tensor initial,
                function_ref<Tensor(Index)> term);

struct Write {
  Dims index;
  Tensor value;
};

/// `target` after one write for each index of `steps`, in row-major order. `step` may read
/// `current`, which has the writes so far. Steps that differ along an `independent` axis must touch
/// different elements; they may run at once. Scatters and scans are made of this.
Tensor update(Tensor target, ArrayRef<Dim> steps, ArrayRef<int64_t> independent,
              function_ref<Write(Tensor current, Index)> step);

//===--- Control ------------------------------------------------------------------------------===//

/// Thrown by `ifElse` where a result's rank depends on the branch. Nothing has been built then.
class RankMismatch : public Error {
public:
  using Error::Error;
};

/// Builds only one branch if the condition, a boolean of one element, can be decided. A dim on
/// which the branches differ becomes a new symbol.
Tensors ifElse(Tensor condition, function_ref<Tensors()> then, function_ref<Tensors()> otherwise);

/// Replaces the values by `body(values)` while the first, a boolean scalar, is true. A dim that
/// the body changes becomes a new symbol; `body` is called again to build it with that.
Tensors whileLoop(ArrayRef<Tensor> initial, function_ref<Tensors(ArrayRef<Tensor>)> body);

} // namespace tenon
