#include "exporters/stablehlo/DimValues.h"

#include "exporters/whole/Rewriting.h"

namespace tenon::stablehlo {

Value DimValues::operator()(Dim dim) {
  if (Value known = values.lookup(dim))
    return known;
  if (dim.isSymbol())
    fail<InternalError>("the symbol {0} has no value", dim);
  auto guard = code.moveOutTo(
      code.homeOf(llvm::map_to_vector(dim.symbols(), [&](Dim symbol) { return (*this)(symbol); })));
  Value value = compute(dim);
  return values[dim] = value;
}

Value DimValues::vector(ArrayRef<Dim> dims) {
  if (isStatic(dims))
    return code.integers(std::ssize(dims), llvm::map_to_vector(dims, std::mem_fn(&Dim::offset)));
  DimsAttr key = DimsAttr::get(code.getContext(), dims);
  if (Value known = vectors.lookup(key))
    return known;
  Values parts = llvm::map_to_vector<4>(
      dims, [&](Dim dim) { return dims.size() == 1 ? (*this)(dim) : vector(dim); });
  auto guard = code.moveOutTo(code.homeOf(parts));
  Type type = tensorType(Dim(dims.size()), code.word());
  return vectors[key] = dims.size() == 1
                            ? code.hlo("reshape", parts, type)
                            : code.hlo("concatenate", parts, type, code.number("dimension", 0));
}

Value DimValues::sizeOf(Value tensor, int64_t axis) {
  // IREE 3.14 cannot measure an unsigned tensor.
  if (elementOf(tensor).isUnsignedInteger())
    tensor = code.convert(tensor, code.getI32Type());
  Value size = code.hlo("get_dimension_size", tensor, tensorType({}, code.getI32Type()),
                        code.number("dimension", axis));
  // It also needs to be told that a size is not negative: see `SizeLimit`.
  return code.pointwise("maximum", {code.convert(size, code.word()), code.integer(0)});
}

Value DimValues::clamped(Value value, int64_t low, int64_t high) {
  return code.pointwise(
      "minimum", {code.pointwise("maximum", {value, code.integer(low)}), code.integer(high)});
}

Value DimValues::isNonZero(Value value) {
  Value sign = clamped(value, -1, 1);
  return code.pointwise("multiply", {sign, sign});
}

Value DimValues::compute(Dim dim) {
  auto chain = [&](function_ref<Value(Value, Value)> pair) {
    Value result = (*this)(dim.operands().front());
    for (Dim operand : dim.operands().drop_front())
      result = pair(result, (*this)(operand));
    return result;
  };
  // `a` plus `flag` times the way from there to `b`.
  auto mix = [&](Value a, Value b, Value flag) {
    return code.pointwise(
        "add", {a, code.pointwise("multiply", {code.pointwise("subtract", {b, a}), flag})});
  };
  switch (dim.kind()) {
  case Dim::Kind::FloorDiv:
    return quotient(dim.operands()[0], dim.operands()[1]);
  case Dim::Kind::Min:
    return chain([&](Value a, Value b) { return code.pointwise("minimum", {a, b}); });
  case Dim::Kind::Max:
    return chain([&](Value a, Value b) { return code.pointwise("maximum", {a, b}); });
  case Dim::Kind::Broadcast:
    return chain([&](Value a, Value b) {
      return mix(b, a, isNonZero(code.pointwise("subtract", {a, code.integer(1)})));
    });
  case Dim::Kind::Select: {
    Value holds =
        code.pointwise("add", {clamped((*this)(dim.operands()[0]), -1, 0), code.integer(1)});
    Value then = (*this)(dim.operands()[1]);
    return mix((*this)(dim.operands()[2]), then, holds);
  }
  default:
    return sum(dim);
  }
}

Value DimValues::sum(Dim dim) {
  ArrayRef<Term> terms = dim.terms();
  if (terms.empty())
    return code.integer(dim.offset());
  if (dim.offset() != 0 || terms.size() > 1) {
    Dim last = dim.offset() != 0 ? dim.offset() : terms.back().dim();
    return code.pointwise("add", {(*this)(dim - last), (*this)(last)});
  }
  Term rest = terms.front();
  Dim factor =
      rest.coefficient == 1 ? rest.factors.pop_back_val() : Dim(std::exchange(rest.coefficient, 1));
  return code.pointwise("multiply", {(*this)(rest.dim()), (*this)(factor)});
}

Value DimValues::quotient(Dim a, Dim b) {
  Value dividend = (*this)(a);
  Value divisor = (*this)(b);
  // It may be computed ahead of the check or the branch that keeps a 0 from it.
  if (!b.constant())
    divisor = code.pointwise(
        "subtract", {code.pointwise("add", {divisor, code.integer(1)}), isNonZero(divisor)});
  Value truncated = code.pointwise("divide", {dividend, divisor});
  if (facts && facts->proves(ge(a, 0)) && facts->proves(ge(b, 0)))
    return truncated;
  // It is one too high if the remainder and the divisor differ in sign.
  Value rest =
      code.pointwise("subtract", {dividend, code.pointwise("multiply", {truncated, divisor})});
  if (!(b.constant() > 0))
    rest = code.pointwise("multiply", {rest, clamped(divisor, -1, 1)});
  return code.pointwise("add", {truncated, clamped(rest, -1, 0)});
}

Value DimValues::test(Condition condition) {
  using Relation = Condition::Relation;
  auto [relation, left, right] = condition;
  if (relation == Relation::BroadcastsTo)
    return code.pointwise("or", {test(eq(left, right)), test(eq(left, 1))});
  if (relation == Relation::Broadcastable)
    return code.pointwise("or", {test(broadcastsTo(left, right)), test(eq(right, 1))});
  Value first = (*this)(left);
  return code.compare(relation == Relation::AtMost  ? "LE"
                      : relation == Relation::Equal ? "EQ"
                                                    : "NE",
                      first, (*this)(right));
}

} // namespace tenon::stablehlo
