#include "frontend/ops/Recurrent.h"

#include "frontend/ops/Loop.h"
#include "frontend/ops/Reductions.h"
#include "frontend/ops/Shapes.h"
#include "frontend/ops/Slicing.h"

namespace tenon {

Cell plainCell(TensorFunction recur, TensorFunction activation) {
  return [=](Tensor input, ArrayRef<Tensor> state) {
    return Tensors{activation(recur(state[0]) + input)};
  };
}

Tensors LstmCell::operator()(Tensor input, ArrayRef<Tensor> state) const {
  enum : uint8_t { Input, Output, Forget, Candidate };
  Tensors sums = splitEvenly(recur(state[0]) + input, 1, 4);
  auto open = [&](size_t which, Tensor memory) {
    return gate(peepholes ? sums[which] + splitEvenly(peepholes, 0, 3)[which] * memory
                          : sums[which]);
  };
  Tensor admitted = open(Input, state[1]);
  Tensor kept = couplesGates ? 1 - admitted : open(Forget, state[1]);
  Tensor memory = kept * state[1] + admitted * candidate(sums[Candidate]);
  return {open(Output, memory) * output(memory), memory};
}

Tensors GruCell::operator()(Tensor input, ArrayRef<Tensor> state) const {
  enum : uint8_t { Update, Reset, Candidate };
  Tensor hidden = state[0];
  Dim size = hidden.dim(1);
  auto recur = [&](Tensor x, Dim first, Dim count) {
    return matmul(x, slice(weights, 1, first * size, count * size)) +
           slice(bias, 0, first * size, count * size);
  };
  int64_t together = resetsAfter ? 3 : 2;
  Tensors inputs = splitEvenly(input, 1, 3);
  Tensors sums = splitEvenly(recur(hidden, 0, together), 1, together);
  Tensor kept = gate(inputs[Update] + sums[Update]);
  Tensor reset = gate(inputs[Reset] + sums[Reset]);
  Tensor recalled = resetsAfter ? reset * sums[Candidate] : recur(reset * hidden, 2, 1);
  return {(1 - kept) * candidate(inputs[Candidate] + recalled) + kept * hidden};
}

Tensors runCell(const Cell &cell, Tensor inputs, ArrayRef<Tensor> state, Tensor lengths,
                bool backwards) {
  Dim steps = inputs.dim(0);
  if (lengths) {
    lengths = unsqueeze(withShape(convert(lengths, DType::I64), inputs.dim(1)), 1);
    Tensor isWrong = (lengths < 0) | (lengths > fromDim(steps));
    require(eq(bind(reduce(Function::Max, isWrong, 0)), 0), "a length is not from 0 to {}", steps);
  }
  auto takeStep = [&](Dim step, ArrayRef<Value> carried) {
    Dim time = backwards ? steps - 1 - step : step;
    Tensors before = llvm::map_to_vector<4>(carried, [](const Value &x) { return x.tensor; });
    Tensors after = cell(pick(inputs, 0, time), before);
    if (!lengths)
      return Iteration{after, {after[0]}};
    Tensor isInside = fromDim(time) < lengths;
    for (auto [next, previous] : llvm::zip(after, before))
      next = where(isInside, next, previous);
    return Iteration{after, {where(isInside, after[0], 0)}};
  };
  Iteration whole =
      runLoop({.limit = steps, .initial = Tensors(state), .collects = true}, takeStep);
  Tensors results{backwards ? flip(whole.collected[0], 0) : whole.collected[0]};
  for (const Value &last : whole.carried)
    results.push_back(lengths ? where(lengths > 0, last.tensor, 0) : last.tensor);
  return results;
}

} // namespace tenon
