#include "frontend/onnx/Node.h"

#include "formats/ElementType.h"
#include "frontend/onnx/Paths.h"
#include "frontend/onnx/Rules.h"
#include "frontend/ops/Shapes.h"

#include "llvm/ADT/DenseSet.h"

namespace tenon::onnx {
namespace {

template <typename T>
T read(const Node &node, StringRef name, StringRef kind, std::optional<T> otherwise) {
  node.readAttributes.insert(name);
  auto found = node.attributes.find(name);
  if (found == node.attributes.end()) {
    check(otherwise.has_value(), "the attribute '{0}' is missing", name);
    return *otherwise;
  }
  const T *value = std::get_if<T>(&found->second);
  check(value != nullptr, "the attribute '{0}' must be {1}", name, kind);
  return *value;
}

template <typename List> List readList(const Node &node, StringRef name, StringRef kind) {
  node.readAttributes.insert(name);
  auto found = node.attributes.find(name);
  if (found != node.attributes.end())
    if (const Sizes *list = std::get_if<Sizes>(&found->second); list && list->empty())
      return {};
  return read<List>(node, name, kind, List());
}

} // namespace

void Node::refuseUnreadAttributes() const {
  // The first said which inputs an op of opset 1 could overwrite.
  static constexpr llvm::StringLiteral anyOpMayHave[] = {"consumed_inputs", "body", "else_branch",
                                                         "then_branch"};
  for (StringRef name : attributes.keys()) {
    // ONNX leaves names that start with two underscores to tools.
    if (readAttributes.contains(name) || name.starts_with("__") ||
        llvm::is_contained(anyOpMayHave, name))
      continue;
    constexpr unsigned mostEdits = 2;
    std::pair<unsigned, StringRef> nearest(mostEdits + 1, "");
    for (StringRef known : readAttributes.keys())
      nearest = std::min(nearest, {name.edit_distance(known, true, mostEdits), known});
    fail("it has the attribute '{0}', which this form of the op does not take in opset {1}{2}",
         name, opset,
         nearest.second.empty() ? ""
                                : tenon::format("; the nearest name is '{0}'", nearest.second));
  }
}

void Node::refuseUnreadInputs() const {
  DenseSet<size_t> read(llvm::from_range, readInputs);
  for (auto [position, input] : llvm::enumerate(inputs))
    check(!input || read.contains(position),
          "it has an input {0}, which this form of the op does not take in opset {1}", position,
          opset);
}

Values Node::values() const {
  llvm::append_range(readInputs, llvm::seq(inputs.size()));
  return inputs;
}

const Value &Node::value(size_t position) const {
  readInputs.push_back(position);
  check(position < inputs.size() && inputs[position], "its input {0} is missing", position);
  return inputs[position];
}

Tensor Node::operator[](size_t position) const {
  const Value &input = value(position);
  return input.isPlainTensor() ? input.tensor
                               : input.asTensor(tenon::format("its input {0}", position));
}

Tensor Node::optional(size_t position) const {
  return position < inputs.size() && inputs[position] ? (*this)[position] : Tensor();
}

Tensor Node::right() const {
  if (opset < 7)
    ignore({"axis"});
  if (!flag("broadcast") || opset >= 7 || !has("axis"))
    return (*this)[1];
  Tensor left = (*this)[0];
  return alignAt((*this)[1], left.axis(integer("axis")), left.rank());
}

Tensor Node::ranked(size_t position, int64_t rank) const {
  Tensor input = (*this)[position];
  check(input.rank() == rank, "its input {0} must have rank {1}", position, rank);
  return input;
}

Tensor Node::optionalScalar(size_t position) const {
  return optional(position) ? scalar(position) : Tensor();
}

Tensor Node::scalar(size_t position) const {
  Tensor input = (*this)[position];
  require(eq(input.count(), 1), "its input {} must have one element, and has the shape {}",
          Dim(position), input.shape());
  return reshape(input, {});
}

Tensors Node::tensors() const {
  Tensors all{(*this)[0]};
  for (size_t position = 1; position < inputs.size(); ++position)
    all.push_back((*this)[position]);
  return all;
}

Sequence Node::sequence(size_t position) const {
  const Value &input = value(position);
  check(input.sequence != nullptr, "its input {0} must be a sequence", position);
  return *input.sequence;
}

const Subgraph &Node::subgraph(size_t position) const {
  check(position < subgraphs.size(), "it lacks a subgraph");
  return subgraphs[position];
}

int64_t Node::integer(StringRef name, std::optional<int64_t> otherwise) const {
  return read(*this, name, "an integer", otherwise);
}

int64_t Node::positive(StringRef name, std::optional<int64_t> otherwise) const {
  int64_t number = integer(name, otherwise);
  check(number >= 1 && number <= INT32_MAX, "the attribute '{0}' is {1}, which is {2}", name,
        number, number < 1 ? "not positive" : "too large");
  return number;
}

double Node::real(StringRef name, std::optional<double> otherwise) const {
  return read(*this, name, "a float", otherwise);
}

StringRef Node::text(StringRef name, std::optional<StringRef> otherwise) const {
  return read(*this, name, "a string", otherwise);
}

DType Node::dtype(StringRef name, std::optional<DType> otherwise) const {
  DType type = anyDType(name, otherwise);
  check(!isNarrow(type), "the attribute '{0}' cannot be {1}", name, type);
  return type;
}

DType Node::anyDType(StringRef name, std::optional<DType> otherwise) const {
  if (otherwise && integer(name, 0) == 0)
    return *otherwise;
  return dtypeOfElement(integer(name));
}

Array Node::array(StringRef name) const { return read<Array>(*this, name, "a tensor", {}); }
Type Node::type(StringRef name) const { return read<Type>(*this, name, "a type", {}); }
Sizes Node::integers(StringRef name) const { return readList<Sizes>(*this, name, "integers"); }
Reals Node::reals(StringRef name) const { return readList<Reals>(*this, name, "floats"); }
Texts Node::texts(StringRef name) const { return readList<Texts>(*this, name, "strings"); }

Sizes Node::integers(StringRef name, int64_t count, int64_t otherwise) const {
  Sizes list = integers(name);
  if (list.empty())
    list.assign(count, otherwise);
  check(std::ssize(list) == count, "the attribute '{0}' has {1} entries, and needs {2}", name,
        list.size(), count);
  return list;
}

Tensor Node::listOrInput(StringRef name, size_t position) const {
  if (has(name))
    return integerVector(integers(name));
  Tensor input = optional(position);
  if (!input)
    return {};
  check(isInteger(input.dtype()), "its input '{0}' must hold integers", name);
  return flatten(convert(input, DType::I64));
}

Tensor Node::requiredList(StringRef name, size_t position) const {
  Tensor list = listOrInput(name, position);
  check(bool(list), "it has no '{0}'", name);
  return list;
}

int64_t Node::mostRank() const {
  // Each rank is compiled. Models seldom go beyond 6.
  constexpr int64_t mostUndeclared = 8;
  return declaredRank.value_or(mostUndeclared);
}

Dims Node::outputShape(Tensor list) const {
  if (declaredRank && !list.count().constant())
    list = listOf(list, *declaredRank, "sizes");
  return bindAll(listOnPath(list, mostRank()));
}

Tensor Node::applyAs(StringRef op, Values operands) const {
  const Rule *rule = Rules::all().find(op);
  check(rule != nullptr, "there is no op '{0}'", op);
  Node node = *this;
  // ONNX Runtime's own ops follow the standard ones of opset 13, unless they name another.
  node.opset = integer("opset", 13);
  node.inputs = std::move(operands);
  node.readInputs.clear();
  Values results = rule->apply(node);
  readAttributes = std::move(node.readAttributes);
  ignore({"opset"});
  check(!results.empty(), "'{0}' has no result", op);
  return results.front().asTensor("its result");
}

} // namespace tenon::onnx
