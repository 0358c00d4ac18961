#include "frontend/aten/Value.h"

#include "frontend/ops/Shapes.h"

#include "llvm/Support/Format.h"

namespace tenon::aten {

Value::Value(Tensor tensor) {
  if (tensor)
    *this = Alias(tensor, axisRange(0, tensor.rank()));
}

Value Value::ofInteger(Dim dim) {
  Value value;
  value.tag = Kind::Integer;
  value.integer = simplify(dim);
  return value;
}

Value Value::ofBool(Dim truth) {
  Value value = ofInteger(truth);
  value.tag = Kind::Bool;
  return value;
}

Value Value::ofCondition(Condition condition) {
  Value value = ofBool(indicate(condition));
  value.condition = condition;
  return value;
}

Value Value::ofText(StringRef text) {
  Value value;
  value.tag = Kind::Text;
  value.string = text;
  return value;
}

Value Value::ofElement(Tensor tensor) {
  require(eq(tensor.count(), 1), "a tensor of the shape {} is not one number", tensor.shape());
  if (!isFloat(tensor.dtype()))
    return tensor.dtype() == DType::Bool ? ofBool(bind(tensor)) : ofInteger(bind(tensor));
  Value value;
  value.tag = Kind::Real;
  value.real = convert(reshape(tensor, {}), DType::F64);
  return value;
}

Value Value::ofList(ArrayRef<Value> items) {
  Value value;
  value.tag = Kind::List;
  value.items = std::make_shared<List>(List{items, Memory::current().tick()});
  return value;
}

Value Value::ofComplex(Value real, Value imaginary) {
  Value value = ofList({std::move(real), std::move(imaginary)});
  value.tag = Kind::Complex;
  return value;
}

Value Value::ofDims(ArrayRef<Dim> dims) { return ofList(llvm::map_to_vector<4>(dims, ofInteger)); }

DType Value::dtype() const {
  if (!isNumber())
    return alias().dtype();
  return tag == Kind::Bool ? DType::Bool : tag == Kind::Integer ? DType::I64 : DType::F64;
}

Tensor Value::tensor() const {
  if (!isNumber())
    return alias().read();
  return tag == Kind::Real ? real : fromDim(integer, dtype());
}

Alias &Value::alias() const {
  check(isTensor(), "expected a tensor, and found {0}", *this);
  return *shared;
}

Dim Value::dim() const {
  if (isTensor() && !isFloat(dtype()))
    return ofElement(tensor()).dim();
  check(tag == Kind::Integer || tag == Kind::Bool, "expected an integer, and found {0}", *this);
  return simplify(integer);
}

Condition Value::truth() const {
  if (condition)
    return *condition;
  return ne(isFloat(dtype()) ? bind(convert(tensor(), DType::Bool)) : dim(), 0);
}

StringRef Value::text() const {
  check(tag == Kind::Text, "expected a string, and found {0}", *this);
  return string;
}

List &Value::list() const {
  check(isList(), "expected a list, and found {0}", *this);
  return *items;
}

ArrayRef<Value> Value::parts() const {
  check(isComplex(), "expected a complex tensor, and found {0}", *this);
  return items->items;
}

Values &List::edit() {
  check(!Memory::current().isOuter(birth),
        "it changes a list inside a branch or a loop that is decided only at run time");
  return items;
}

raw_ostream &operator<<(raw_ostream &stream, const Value &value) {
  constexpr size_t mostShown = 8;
  switch (value.kind()) {
  case Value::Kind::None:
    return stream << "None";
  case Value::Kind::Bool:
    if (std::optional<int64_t> truth = value.dim().constant())
      return stream << (*truth ? "True" : "False");
    return stream << "a bool";
  case Value::Kind::Integer:
    return stream << value.dim();
  case Value::Kind::Real:
    if (std::optional<double> number = value.tensor().uniformValue())
      return stream << llvm::format("%g", *number);
    return stream << "a float";
  case Value::Kind::Text:
    return stream << '\'' << value.text() << '\'';
  case Value::Kind::Tensor:
    return stream << value.dtype() << bracketed(value.alias().shape());
  case Value::Kind::Complex:
    if (value.parts().front().isNumber())
      return stream << "complex(" << value.parts().front() << ", " << value.parts().back() << ')';
    return stream << "complex " << value.parts().front();
  case Value::Kind::List:
    break;
  }
  const Values &items = value.list().items;
  return items.size() > mostShown ? stream << "a list of " << items.size()
                                  : stream << bracketed(items);
}

} // namespace tenon::aten
