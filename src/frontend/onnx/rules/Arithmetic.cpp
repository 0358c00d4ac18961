#include "frontend/ops/Arithmetic.h"
#include "frontend/onnx/Rules.h"

#include <cfloat>

namespace tenon::onnx {
namespace {

constexpr std::pair<llvm::StringLiteral, Function> unaryOps[] = {
    {"Abs", Function::Abs},     {"Acos", Function::Acos},   {"Acosh", Function::Acosh},
    {"Asin", Function::Asin},   {"Asinh", Function::Asinh}, {"Atan", Function::Atan},
    {"Atanh", Function::Atanh}, {"Ceil", Function::Ceil},   {"Cos", Function::Cos},
    {"Cosh", Function::Cosh},   {"Exp", Function::Exp},     {"Expm1", Function::Expm1},
    {"Floor", Function::Floor}, {"Log", Function::Log},     {"Log1p", Function::Log1p},
    {"Neg", Function::Neg},     {"Round", Function::Round}, {"Sin", Function::Sin},
    {"Sinh", Function::Sinh},   {"Sqrt", Function::Sqrt},   {"Tan", Function::Tan},
    {"Tanh", Function::Tanh},
};

constexpr std::pair<llvm::StringLiteral, Function> binaryOps[] = {
    {"Add", Function::Add}, {"Sub", Function::Sub}, {"Mul", Function::Mul}, {"Div", Function::Div}};

Tensor combineAll(Function function, ArrayRef<Tensor> operands) {
  Tensor result = operands.front();
  for (Tensor operand : operands.drop_front())
    result = map(function, {result, operand});
  return result;
}

Tensor widenedSum(const Node &node) {
  return combineAll(Function::Add, llvm::map_to_vector(node.tensors(), widen));
}

Tensor clipRule(const Node &node) {
  Tensor x = node[0];
  auto bound = [&](StringRef name, size_t position, double extreme) {
    // In these opsets a bound that is left out is the largest float, which clips an infinity.
    bool hasDefault =
        node.opset >= 6 && node.opset < 11 && x.dtype() == DType::F32 && !node.optional(position);
    return node.has(name) || hasDefault ? scalar(node.real(name, extreme), x.dtype())
                                        : node.optionalScalar(position);
  };
  if (Tensor low = bound("min", 1, -FLT_MAX))
    x = maximum(x, low);
  if (Tensor high = bound("max", 2, FLT_MAX))
    x = minimum(x, high);
  return x;
}

} // namespace

void addArithmeticRules(Rules &rules) {
  for (auto entry : unaryOps)
    rules.add(entry.first, [entry](const Node &node) { return map(entry.second, {node[0]}); });
  for (auto entry : binaryOps)
    rules.add(entry.first,
              [entry](const Node &node) { return map(entry.second, {node[0], node.right()}); });

  rules.add("Erf", [](const Node &node) { return convert(erf(toReal(node[0])), node[0].dtype()); });
  rules.add("Reciprocal", [](const Node &node) { return 1 / node[0]; });
  rules.add("Sign", [](const Node &node) { return sign(node[0]); });
  rules.add("Pow", [](const Node &node) {
    // An f32 would round an odd exponent to an even one.
    Tensor exponent = node.right();
    bool isWide = isFloat(node[0].dtype()) && isInteger(exponent.dtype());
    return power(node[0], isWide ? convert(exponent, DType::F64) : exponent);
  });
  rules.add("Mod", [](const Node &node) {
    return node.flag("fmod") ? map(Function::Rem, {node[0], node[1]}) : floorMod(node[0], node[1]);
  });
  rules.add("Clip", clipRule);
  rules.add("Min", [](const Node &node) { return combineAll(Function::Min, node.tensors()); });
  rules.add("Max", [](const Node &node) { return combineAll(Function::Max, node.tensors()); });
  rules.add("Sum", [](const Node &node) { return convert(widenedSum(node), node[0].dtype()); });
  rules.add("Mean", [](const Node &node) {
    return convert(widenedSum(node) / node.inputs.size(), node[0].dtype());
  });
}

} // namespace tenon::onnx
