#include "frontend/ops/Control.h"
#include "frontend/onnx/Rules.h"
#include "frontend/ops/Loop.h"
#include "frontend/ops/Shapes.h"
#include "frontend/ops/Slicing.h"

namespace tenon::onnx {
namespace {

Values ifRule(const Node &node) {
  return branch(
      node[0], [&] { return node.subgraph(1)({}); }, [&] { return node.subgraph(0)({}); });
}

/// Parts a body's results into `carriedCount` carried values and the tensors after them.
Iteration iterationOf(const Node &node, ArrayRef<Value> results, size_t carriedCount) {
  check(results.size() >= carriedCount && std::ssize(results) >= node.outputCount(),
        "its body has too few outputs");
  Iteration iteration{results.take_front(carriedCount)};
  for (const Value &result : results.drop_front(carriedCount))
    iteration.collected.push_back(result.asTensor("a scan output"));
  return iteration;
}

Values carriedInputs(const Node &node, size_t first, size_t end) {
  Values values;
  for (size_t position = first; position < end; ++position)
    values.push_back(node.value(position));
  return values;
}

Values loopRule(const Node &node) {
  Loop loop{.starts = node.optionalScalar(1),
            .initial = carriedInputs(node, 2, node.inputs.size())};
  if (Tensor limit = node.optionalScalar(0))
    loop.limit = bind(limit);
  loop.collects = node.outputCount() > std::ssize(loop.initial);
  Iteration whole = runLoop(loop, [&](Dim step, ArrayRef<Value> carried) {
    Values arguments{fromDim(step), holds({})};
    llvm::append_range(arguments, carried);
    Values results = node.subgraph(0)(arguments);
    check(!results.empty(), "its body has no outputs");
    Iteration iteration = iterationOf(node, ArrayRef<Value>(results).drop_front(), carried.size());
    // A counted loop without a condition ignores the one that its body gives.
    if (loop.starts || !loop.limit)
      iteration.proceeds = reshape(results[0].asTensor("the condition"), {});
    return iteration;
  });
  llvm::append_range(whole.carried, whole.collected);
  return whole.carried;
}

/// Scans `inputs` along their first axes. The results are the final state, and then each collected
/// tensor with its steps on its first axis.
Values scanFirstAxes(const Node &node, ArrayRef<Value> state, Tensors inputs,
                     StringRef directionsName) {
  Sizes reversed = node.integers(directionsName, std::ssize(inputs), 0);
  Dim length = inputs.front().dim(0);
  for (auto [input, isReversed] : llvm::zip(inputs, reversed)) {
    require(eq(input.dim(0), length), "the scanned inputs have the lengths {} and {}", length,
            input.dim(0));
    if (isReversed)
      input = flip(input, 0);
  }
  Loop loop{.limit = length, .initial = state, .collects = node.outputCount() > std::ssize(state)};
  Iteration whole = runLoop(loop, [&](Dim step, ArrayRef<Value> carried) {
    Values arguments = carried;
    for (Tensor input : inputs)
      arguments.push_back(pick(input, 0, step));
    return iterationOf(node, node.subgraph(0)(arguments), carried.size());
  });
  llvm::append_range(whole.carried, whole.collected);
  return whole.carried;
}

/// In opset 8 every input and output has a batch axis first, and each row its own length.
Values scanBatches(const Node &node, size_t firstScanned) {
  Tensor lengths = node.optional(0);
  Dim longest = node[firstScanned].dim(1);
  Loop loop{.limit = node[firstScanned].dim(0), .collects = true};
  for (size_t position = 1; position < node.inputs.size(); ++position)
    require(eq(node[position].dim(0), *loop.limit), "the inputs differ in their batch size");
  auto scanRow = [&](Dim row, ArrayRef<Value>) {
    Dim length = lengths ? bindSize(gather(lengths, fromDim(row), 0)) : longest;
    Values state;
    Tensors inputs;
    for (size_t position = 1; position < node.inputs.size(); ++position) {
      Tensor input = pick(node[position], 0, row);
      if (position < firstScanned) {
        state.push_back(input);
        continue;
      }
      require(le(length, input.dim(0)), "a length of {} is beyond the input's", length);
      inputs.push_back(slice(input, 0, 0, length));
    }
    Iteration iteration;
    for (const Value &result : scanFirstAxes(node, state, inputs, "directions"))
      iteration.collected.push_back(iteration.collected.size() < state.size()
                                        ? result.asTensor("a state")
                                        : padAxis(result.tensor, 0, 0, longest - length));
    return iteration;
  };
  return runLoop(loop, scanRow).collected;
}

Values scanRule(const Node &node) {
  int64_t scanned = node.positive("num_scan_inputs");
  int64_t stateCount = std::ssize(node.inputs) - scanned;
  check(stateCount >= (node.opset < 9 ? 1 : 0), "it has too few inputs to scan {0}", scanned);
  if (node.opset < 9)
    return scanBatches(node, stateCount);

  Tensors inputs;
  for (auto [position, axis] : llvm::enumerate(node.integers("scan_input_axes", scanned, 0)))
    inputs.push_back(moveAxis(node[stateCount + position], axis, 0));
  Values results =
      scanFirstAxes(node, carriedInputs(node, 0, stateCount), inputs, "scan_input_directions");
  int64_t collected = std::ssize(results) - stateCount;
  Sizes axes = node.integers("scan_output_axes", collected, 0);
  Sizes reversed = node.integers("scan_output_directions", collected, 0);
  for (auto [result, axis, isReversed] :
       llvm::zip(llvm::drop_begin(results, stateCount), axes, reversed))
    result = moveAxis(isReversed ? flip(result.tensor, 0) : result.tensor, 0, axis);
  return results;
}

} // namespace

void addControlRules(Rules &rules) {
  rules.add("Identity", [](const Node &node) { return node.value(0); });
  rules.add("If", ifRule);
  rules.add("Loop", loopRule).sizeInputs = {0};
  rules.add("Scan", scanRule);
  rules.acceptNarrow({"Identity", "If", "Loop", "Scan"});
}

} // namespace tenon::onnx
