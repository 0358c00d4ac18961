#pragma once

#include "frontend/aten/memory/Alias.h"

namespace tenon::aten {

struct List;

/// What flows along an edge of an ATen graph. All but the elements of tensors and the values of
/// numbers is known on import. Asking for a kind that it is not throws an `Error`.
class Value {
public:
  /// A tuple is a `List`, and a device is `Text`.
  enum class Kind : uint8_t { None, Bool, Integer, Real, Text, Tensor, Complex, List };

  Value() = default;
  /// In a new storage. An absent tensor gives `None`.
  Value(Tensor tensor);
  Value(Alias alias) : tag(Kind::Tensor), shared(std::make_shared<Alias>(std::move(alias))) {}
  static Value ofInteger(Dim dim);
  /// `truth` is 0 or 1.
  static Value ofBool(Dim truth);
  static Value ofCondition(Condition condition);
  static Value ofText(StringRef text);
  /// The number in a tensor of one element. Its dtype decides the kind.
  static Value ofElement(Tensor tensor);
  /// The parts are tensors of one dtype and shape, or both numbers.
  static Value ofComplex(Value real, Value imaginary);
  static Value ofList(ArrayRef<Value> items);
  static Value ofDims(ArrayRef<Dim> dims);

  Kind kind() const { return tag; }
  bool isNone() const { return tag == Kind::None; }
  bool isTensor() const { return tag == Kind::Tensor; }
  bool isComplex() const { return tag == Kind::Complex; }
  bool isList() const { return tag == Kind::List; }
  bool isNumber() const { return tag == Kind::Bool || tag == Kind::Integer || tag == Kind::Real; }
  /// Whether they are one object, or numbers that are written alike.
  bool operator==(const Value &) const = default;

  /// Of a tensor, or of the scalar that `tensor` gives for a number.
  DType dtype() const;
  /// A tensor's present value, or a number as a `Bool`, `I64` or `F64` scalar.
  Tensor tensor() const;
  Alias &alias() const;
  /// Of an integer or a boolean, or of a tensor that holds one.
  Dim dim() const;
  /// That it is true, or not zero, in the form that makes the best fact.
  Condition truth() const;
  StringRef text() const;
  List &list() const;
  /// Of a complex tensor or number.
  ArrayRef<Value> parts() const;

private:
  Kind tag = Kind::None;
  Dim integer;
  std::optional<Condition> condition;
  Tensor real;
  std::string string;
  std::shared_ptr<Alias> shared;
  std::shared_ptr<List> items;
};

raw_ostream &operator<<(raw_ostream &stream, const Value &value);

/// The results of an op. Converts from whatever is natural for a rule to return.
struct Values : std::vector<Value> {
  Values() = default;
  Values(std::initializer_list<Value> values) : vector(values) {}
  Values(ArrayRef<Value> values) : vector(values) {}
  Values(Value value) : vector{std::move(value)} {}
  Values(const Tensors &tensors) : vector(tensors.begin(), tensors.end()) {}
  Values(Tensor tensor) : vector{Value(tensor)} {}
  Values(Alias alias) : vector{Value(std::move(alias))} {}
};

struct List {
  Values items;
  int64_t birth;

  /// The items, for an op that changes them. Throws inside a branch or a loop.
  Values &edit();
};

} // namespace tenon::aten
