#include "frontend/onnx/CFunction.h"

#include "core/Call.h"
#include "dim/Parser.h"
#include "frontend/ops/Arithmetic.h"
#include "frontend/ops/NarrowTypes.h"
#include "frontend/ops/Shapes.h"

namespace tenon::onnx {
namespace {

struct Parameter {
  /// Empty for an input or an output.
  std::string attribute;
  DType dtype = DType::F32;
  /// Whether its shape starts with `...`.
  bool hasBatch = false;
  Dims shape;

  bool isSize() const { return !attribute.empty() && isInteger(dtype) && shape.empty(); }
};

struct Signature {
  std::string callee;
  std::vector<Parameter> inputs;
  std::vector<Parameter> outputs;
};

Parameter parseParameter(DimParser &parser, bool mayBeAttribute) {
  Parameter parameter;
  StringRef word = parser.word();
  if (mayBeAttribute && parser.accept(":"))
    parameter.attribute = std::exchange(word, parser.word());
  std::optional<DType> dtype = dtypeNamed(word);
  if (!dtype || isNarrow(*dtype))
    fail("expected a dtype such as f32, and found '{0}'", word);
  parameter.dtype = *dtype;
  if (parser.accept("[")) {
    parameter.hasBatch = parser.accept("...");
    if (!parameter.hasBatch || parser.accept(","))
      parameter.shape = parser.list();
    parser.expect("]");
  }
  return parameter;
}

void checkNames(const Signature &signature) {
  Dims known;
  for (const Parameter &input : signature.inputs) {
    llvm::append_range(known, input.shape);
    if (input.isSize())
      known.push_back(Dim::symbol(input.attribute));
  }
  for (const Parameter &each : llvm::concat<const Parameter>(signature.inputs, signature.outputs)) {
    check(!each.hasBatch || llvm::any_of(signature.inputs, std::mem_fn(&Parameter::hasBatch)),
          "no input has the dims '...'");
    for (Dim dim : each.shape)
      for (Dim name : dim.symbols())
        check(llvm::is_contained(known, name),
              "'{0}' is neither a dim of an input nor an integer attribute", name);
  }
}

Signature parse(StringRef text) {
  DimParser parser(text);
  Signature signature{parser.word().str()};
  parser.expect("(");
  do
    signature.inputs.push_back(parseParameter(parser, /*mayBeAttribute=*/true));
  while (parser.accept(","));
  parser.expect(")");
  parser.expect("->");
  do
    signature.outputs.push_back(parseParameter(parser, /*mayBeAttribute=*/false));
  while (parser.accept(","));
  parser.expectEnd();
  checkNames(signature);
  return signature;
}

int64_t checkedInteger(int64_t value, const Parameter &parameter) {
  auto [low, high] =
      parameter.dtype == DType::Bool ? std::pair(0., 1.) : integerRange(parameter.dtype);
  check(static_cast<double>(value) >= low && static_cast<double>(value) <= high,
        "the attribute '{0}' holds {1}, and its C function takes {2}", parameter.attribute, value,
        parameter.dtype);
  return value;
}

Tensor attributeOf(const Node &node, const Parameter &parameter) {
  StringRef name = parameter.attribute;
  check(node.has(name), "the attribute '{0}' is missing", name);
  const Attribute &value = node.attributes.at(name);
  if (std::holds_alternative<Array>(value))
    return constant(node.array(name));
  if (std::holds_alternative<StringRef>(value)) {
    Sizes bytes(node.text(name).bytes());
    return constant(Array::ofIntegers(DType::U8, std::ssize(bytes), bytes));
  }
  if (parameter.shape.empty())
    return isFloat(parameter.dtype)
               ? scalar(node.real(name), parameter.dtype)
               : exactInteger(checkedInteger(node.integer(name), parameter), parameter.dtype);
  if (!isFloat(parameter.dtype)) {
    Sizes integers = node.integers(name);
    for (int64_t each : integers)
      checkedInteger(each, parameter);
    return convert(integerVector(integers), parameter.dtype);
  }
  Reals reals = node.reals(name);
  return constant(Array::ofReals(parameter.dtype, std::ssize(reals), reals));
}

/// What the names in a signature stand for at one node.
class Bindings {
public:
  void learn(const Parameter &parameter, Tensor x) {
    int64_t extra = x.rank() - std::ssize(parameter.shape);
    check(x.dtype() == parameter.dtype && (parameter.hasBatch ? extra >= 0 : extra == 0),
          "its C function takes {0}[{1}{2}, and is given {3}", parameter.dtype,
          parameter.hasBatch ? "..., " : "", bracketed(parameter.shape).substr(1), x);
    Dims shape = x.shape();
    if (parameter.hasBatch && !batch)
      batch = Dims(ArrayRef(shape).take_front(extra));
    for (auto [name, dim] : llvm::zip_equal(parameter.shape, llvm::drop_begin(shape, extra)))
      if (name.isSymbol())
        names.try_emplace(name, dim);
    if (parameter.isSize())
      names[Dim::symbol(parameter.attribute)] = bind(x);
  }

  Dims shapeOf(const Parameter &parameter) const {
    Dims shape = parameter.hasBatch ? batch.value_or(Dims()) : Dims();
    for (Dim dim : parameter.shape)
      shape.push_back(substitute(dim, names));
    return shape;
  }

private:
  Substitution names;
  std::optional<Dims> batch;
};

Values call(const Signature &signature, const Node &node) {
  Bindings bindings;
  Tensors inputs;
  size_t position = 0;
  for (const Parameter &input : signature.inputs) {
    inputs.push_back(input.attribute.empty() ? node[position++] : attributeOf(node, input));
    bindings.learn(input, inputs.back());
  }
  for (auto [parameter, input] : llvm::zip_equal(signature.inputs, inputs)) {
    Dims wanted = bindings.shapeOf(parameter), given = input.shape();
    const char *otherwise = "its C function takes the shape {}, and is given {}";
    require(eq(std::ssize(wanted), std::ssize(given)), otherwise, wanted, given);
    for (auto [expected, found] : llvm::zip(wanted, given))
      require(eq(expected, found), otherwise, wanted, given);
  }
  SmallVector<CallOutput> outputs;
  for (const Parameter &output : signature.outputs)
    outputs.push_back({output.dtype, bindings.shapeOf(output)});
  return callFunction(signature.callee, inputs, outputs);
}

} // namespace

Rule ruleOfCFunction(StringRef signature) {
  try {
    return {[parsed = parse(signature)](const Node &node) { return call(parsed, node); }};
  } catch (const Error &error) {
    fail<UsageError>("--c-op '{0}': {1}", signature, error.what());
  }
}

} // namespace tenon::onnx
