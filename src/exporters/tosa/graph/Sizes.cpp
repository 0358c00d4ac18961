/// Dynamic sizes, from ops whose own operands are all constant. A size comes from a vector of that
/// length, which is cut from an argument, and joined or multiplied with others.

#include "exporters/tosa/graph/Functions.h"

namespace tenon::tosa {
namespace {

/// No dynamic dim of an argument is taken to be longer, so that sums of a few fit an i32.
constexpr int64_t longestAxis = int64_t{1} << 27;
/// Each step of a dynamic iota adds a digit of this base, and takes as many times the memory.
constexpr int64_t base = 16;
constexpr int64_t longestTable = 4096;

Wire outerBlank(const Wire &a, const Wire &b) {
  return reshape(reshape(a, {a.shape[0], 1}) | reshape(b, {1, b.shape[0]}),
                 a.shape[0] * b.shape[0]);
}

Wire onIntegers(Function function, ArrayRef<Wire> operands) {
  DType dtype = operands.front().code->types.demoted(DType::I64);
  return apply(function, operands, dtype, dtype);
}

} // namespace

void Code::defineSizes(const Wire &argument) {
  for (auto [axis, dim] : llvm::enumerate(argument.shape))
    if (!dim.constant() && !llvm::is_contained(argument.shape, 0))
      inputAxes.push_back({argument, static_cast<int64_t>(axis)});
}

size_t Code::bulkOf(Dim dim) const {
  size_t bulk = 0;
  for (Dim symbol : dim.symbols())
    bulk += inputAxes.size() + (llvm::find_if(inputAxes,
                                              [&](const Axis &place) {
                                                return place.tensor.shape[place.axis] == symbol;
                                              }) -
                                inputAxes.begin());
  return bulk;
}

Wire Code::blank(Dim count) {
  if (count.constant())
    return filled(count, 0, DType::Bool);
  for (auto [tensor, kept] : inputAxes) {
    if (tensor.shape[kept] != count && facts.simplify(tensor.shape[kept]) != count)
      continue;
    for (int64_t axis : llvm::seq(tensor.rank()))
      if (axis != kept && tensor.shape[axis].constant())
        tensor = slice(tensor, axis, 0, 1);
    Wire flags = isFloat(tensor.dtype) ? tensor < 0 : cast(tensor, DType::Bool);
    for (int64_t axis : llvm::seq(tensor.rank()))
      if (axis != kept)
        flags = reduce("any", flags, axis);
    flags = reshape(flags, count);
    return flags & ~flags;
  }

  if (int64_t offset = count.offset(); offset != 0) {
    Wire rest = blank(count - offset);
    return offset > 0 ? pad(rest, {0, offset}, blank(1)) : slice(rest, 0, -offset, count);
  }
  for (const auto &[tensor, axis] : inputAxes) {
    Dim size = facts.simplify(tensor.shape[axis]);
    if (size.constant())
      continue;
    if (auto [times, rest] = dividePolynomials(count, size); rest == 0)
      return outerBlank(blank(times), blank(size));
  }
  Wires parts;
  for (const Term &term : count.terms()) {
    if (term.coefficient < 0)
      return blankOfAtom(count);
    Wire part = term.coefficient == 1 ? Wire() : blank(term.coefficient);
    for (Dim atom : term.factors) {
      Wire factor = atom == count ? blankOfAtom(atom) : blank(atom);
      part = part ? outerBlank(part, factor) : factor;
    }
    parts.push_back(part);
  }
  return concat(parts, 0);
}

Wire Code::blankOfAtom(Dim atom) {
  if (atom.kind() == Dim::Kind::Broadcast) {
    Wire result = blank(1);
    for (Dim operand : atom.operands())
      result = result | blank(operand);
    result.shape = {atom};
    return result;
  }
  int64_t divisor =
      atom.kind() == Dim::Kind::FloorDiv ? atom.operands()[1].constant().value_or(0) : 0;
  auto refuseSize = [&] {
    refuse(format("TOSA cannot make a tensor of the size {0}; fix {1} with --shape", atom,
                  bracketed(atom.symbols())));
  };
  if (divisor <= 0 || !facts.proves(ge(atom.operands()[0], 0)))
    refuseSize();
  // A pool with a stride rounds the size up.
  Dim length = atom.operands()[0] + 1;
  Wire column = reshape(cast(blank(length), DType::I8), {1, length, 1, 1});
  while (divisor > 1) {
    int64_t stride = std::min(divisor, largestKernel);
    while (divisor % stride != 0)
      --stride;
    if (stride == 1)
      refuseSize();
    divisor /= stride;
    length = divisor == 1 ? atom + 1 : ceilDiv(length, stride);
    column = op(
        "max_pool2d", column.value, {1, length, 1, 1}, DType::I8,
        {numbers("kernel", {1, 1}), numbers("stride", {stride, 1}), numbers("pad", {0, 0, 0, 0})});
  }
  return cast(slice(reshape(column, length), 0, 1, atom), DType::Bool);
}

Wire Code::iota(Dim count) {
  auto highest = static_cast<int64_t>(std::min<Interval::Bound>(
      facts.range(count).high, count.isSymbol() ? longestAxis : INT32_MAX));
  Wire result;
  if (count.constant() && highest <= longestTable) {
    return constant(Array::ofIntegers(DType::I32, highest, llvm::to_vector(llvm::seq(highest))));
  } else if (count.constant()) {
    Dim rows = ceilDiv(count, longestTable);
    result = reshape(iota(rows), {rows, 1}) * longestTable +
             reshape(iota(longestTable), {1, longestTable});
    result = slice(reshape(result, rows * longestTable), 0, 0, count);
  } else {
    // If element `i` is `i` modulo `reach`, then after this step it is so modulo `reach * base`.
    result = cast(blank(count), DType::I32);
    for (int64_t reach = 1; reach < highest; reach *= base) {
      Wire digits = reshape(result, {count, 1}) * base + reshape(iota(base), {1, base});
      result = reshape(slice(reshape(digits, {base, count}), 0, 0, 1), count);
    }
  }
  result.range = {0, highest - 1};
  return result;
}

Wire Code::valueOf(Dim dim) {
  auto number = [&](int64_t value) {
    return filled({}, Array::ofIntegers(types.demoted(DType::I64), {}, types.size(value)));
  };
  if (dim.constant())
    return number(dim.offset());
  Wire sum = dim.offset() == 0 ? Wire() : number(dim.offset());
  for (const Term &term : dim.terms()) {
    Wire part = term.coefficient == 1 ? Wire() : number(term.coefficient);
    for (Dim atom : term.factors) {
      Wire factor = atom == dim ? valueOfAtom(atom) : valueOf(atom);
      part = part ? onIntegers(Function::Mul, {part, factor}) : factor;
    }
    sum = sum ? onIntegers(Function::Add, {sum, part}) : part;
  }
  sum.range = sum.range.meet(facts.range(dim));
  // TOSA's tensors have fewer than 2^31 elements.
  auto divides = [&](Dim count) { return dividePolynomials(count, dim).remainder == 0; };
  if (!fitsWord(sum.range) && sum.range.low >= 0 && llvm::any_of(counts, divides)) {
    sum = cast(number(dim.offset()), DType::I32);
    for (const Term &term : dim.terms()) {
      Wire part = cast(number(term.coefficient), DType::I32);
      for (Dim atom : term.factors)
        part = part * cast(valueOfAtom(atom), DType::I32);
      sum = sum + part;
    }
    sum.range = {0, INT32_MAX};
  }
  return sum;
}

Wire Code::valueOfAtom(Dim atom) {
  using enum Function;
  if (atom.isSymbol()) {
    if (Wire known = symbols.lookup(atom))
      return known;
    Wire size = reshape(reduce("sum", cast(~blank(atom), DType::I32), 0), {});
    size.range = {0, longestAxis};
    return size;
  }
  auto operands = llvm::map_to_vector<3>(atom.operands(), [&](Dim x) { return valueOf(x); });
  auto isNegative = [&](const Wire &x) { return onIntegers(Less, {x, valueOf(0)}); };
  if (atom.kind() == Dim::Kind::Select)
    return choose(isNegative(operands[0]), operands[2], operands[1]);
  if (atom.kind() == Dim::Kind::FloorDiv) {
    Wire quotient = onIntegers(Div, operands);
    if (operands[0].range.low >= 0 && operands[1].range.low >= 0)
      return quotient;
    Wire isAbove = (isNegative(operands[0]) ^ isNegative(operands[1])) &
                   ~onIntegers(Equal, {onIntegers(Rem, operands), valueOf(0)});
    return onIntegers(Sub, {quotient, cast(isAbove, DType::I32)});
  }
  Wire result = operands.front();
  for (const Wire &next : llvm::drop_begin(operands))
    result = atom.kind() == Dim::Kind::Broadcast
                 ? choose(onIntegers(Equal, {result, valueOf(1)}), next, result)
                 : onIntegers(atom.kind() == Dim::Kind::Min ? Min : Max, {result, next});
  return result;
}

} // namespace tenon::tosa
