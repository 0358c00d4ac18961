#include "frontend/onnx/Paths.h"
#include "frontend/onnx/Rules.h"
#include "frontend/ops/Loop.h"
#include "frontend/ops/Shapes.h"
#include "frontend/ops/Slicing.h"
#include "frontend/scopes/Scopes.h"

namespace tenon::onnx {
namespace {

Dim positionOr(const Node &node, size_t input, Dim otherwise) {
  Tensor position = node.optionalScalar(input);
  return position ? bind(position) : otherwise;
}

Sequence splitToSequence(const Node &node) {
  Tensor x = node[0];
  int64_t axis = node.integer("axis", 0);
  bool keepsAxis = node.flag("keepdims", true);
  Tensor sizes = node.listOrInput("split", 1);
  if (sizes && node[1].rank() > 0)
    return Sequence::split(x, axis, sizes, /*keepAxis=*/true);
  Dim size = sizes ? bind(sizes) : 1;
  require(ge(size, 1), "a piece cannot have the size {}", size);
  Tensor starts = iota(simplify(ceilDiv(x.dim(axis), size))) * fromDim(size);
  // ONNX ignores `keepdims` beside a size, but PyTorch writes `unbind` with a size of 1.
  return Sequence::split(x, axis, minimum(fromDim(x.dim(axis)) - starts, fromDim(size)),
                         keepsAxis || !equalOnPath(size, 1));
}

Tensor concatFromSequence(const Node &node) {
  bool isNewAxis = node.flag("new_axis");
  std::optional<int64_t> rank = node.declaredRank;
  if (rank && isNewAxis)
    rank = std::max<int64_t>(*rank - 1, 0);
  return node.sequence(0).presuming(rank).joined(node.integer("axis"), isNewAxis);
}

Values sequenceMap(const Node &node) {
  Dim length = node.sequence(0).length();
  for (const Value &input : node.inputs)
    if (input.sequence)
      require(eq(input.sequence->length(), length), "its sequences have the lengths {} and {}",
              length, input.sequence->length());
  auto apply = [&](Dim position) {
    Values arguments = node.values();
    for (Value &argument : arguments)
      if (argument.sequence)
        argument = argument.sequence->at(position);
    return llvm::map_to_vector(node.subgraph(0)(arguments),
                               [](const Value &result) { return result.asTensor("a result"); });
  };
  auto appendResults = [&](Dim position, ArrayRef<Value> sequences) {
    Iteration iteration;
    for (auto [value, item] : llvm::zip(sequences, apply(position)))
      iteration.carried.push_back(value.sequence->inserted(value.sequence->length(), item));
    return iteration;
  };

  Values results;
  rehearse(
      [&] {
        for (Tensor item : apply(0))
          results.push_back(Sequence(item.dtype(), {}));
      },
      [] {});
  if (const Tensors *items = node.value(0).sequence->known()) {
    for (size_t position : llvm::seq(items->size()))
      results = appendResults(position, results).carried;
    return results;
  }
  return runLoop({.limit = length, .initial = results}, appendResults).carried;
}

Value makeOptional(const Node &node) {
  bool isGiven = !node.inputs.empty() && node.inputs[0];
  // An input has its own type.
  node.ignore({"type"});
  Value value;
  if (isGiven)
    value = node.value(0);
  else if (Type type = node.type("type"); type.isSequence)
    value = Sequence(type.dtype, {});
  else
    value = full(Dims(type.rank, 0), 0, type.dtype);
  value.isPresent = scalar(isGiven, DType::Bool);
  return value;
}

Value optionalElement(const Node &node) {
  Value value = node.value(0);
  if (Tensor isPresent = std::exchange(value.isPresent, {}))
    require(eq(bind(isPresent), 1), "the optional value is absent");
  return value;
}

Tensor hasElement(const Node &node) {
  if (node.inputs.empty() || !node.inputs[0])
    return scalar(0, DType::Bool);
  return node.value(0).isPresent ? node.value(0).isPresent : holds({});
}

} // namespace

void addSequenceRules(Rules &rules) {
  rules.add("SequenceEmpty",
            [](const Node &node) { return Sequence(node.dtype("dtype", DType::F32), {}); });
  rules.add("SequenceConstruct",
            [](const Node &node) { return Sequence(node[0].dtype(), node.tensors()); });
  rules.add("SequenceLength", [](const Node &node) { return fromDim(node.sequence(0).length()); })
      .readsOnlyShapes = true;
  rules.add("SequenceAt", [](const Node &node) {
    return node.sequence(0).presuming(node.declaredRank).at(bind(node.scalar(1)));
  });
  rules.add("SequenceInsert", [](const Node &node) {
    Sequence sequence = node.sequence(0);
    return sequence.inserted(positionOr(node, 2, sequence.length()), node[1]);
  });
  rules.add("SequenceErase",
            [](const Node &node) { return node.sequence(0).erased(positionOr(node, 1, -1)); });
  rules.add("ConcatFromSequence", concatFromSequence);
  rules.add("SplitToSequence", splitToSequence).sizeInputs = {1};
  rules.add("SequenceMap", sequenceMap);

  rules.add("Optional", makeOptional);
  rules.add("OptionalGetElement", optionalElement);
  rules.add("OptionalHasElement", hasElement);
  rules.acceptNarrow({"Optional", "OptionalGetElement", "OptionalHasElement"});
}

} // namespace tenon::onnx
