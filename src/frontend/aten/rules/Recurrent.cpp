/// Recurrent layers and cells, and the packed sequences that they take.

#include "frontend/ops/Recurrent.h"

#include "frontend/aten/Rules.h"
#include "frontend/ops/Activations.h"
#include "frontend/ops/Products.h"
#include "frontend/ops/Reductions.h"
#include "frontend/ops/Search.h"
#include "frontend/ops/Shapes.h"
#include "frontend/ops/Slicing.h"

namespace tenon::aten {
namespace {

/// Sequences from the longest to the shortest. Their steps are stored in the order of time.
class Packing {
public:
  /// `sizes` says how many sequences take each step.
  explicit Packing(Tensor sizes) {
    check(sizes.rank() == 1 && sizes.dtype() == DType::I64, "the batch sizes must be i64 vectors");
    Dim batch = bindSize(maximum(reduce(Function::Max, sizes, 0), 0));
    isInside = iota(batch) < unsqueeze(sizes, 1);
    places = iota(batch) + unsqueeze(cumulative(Function::Add, sizes, 0) - sizes, 1);
  }

  Tensor lengths() const { return squeeze(sum(convert(isInside, DType::I64), 0), 0); }

  /// From `[steps, batch, ...]`.
  Tensor pack(Tensor padded) const {
    return gather(mergeAxes(padded, 0, 2), positionsOf(isInside), 0);
  }

  Tensor pad(Tensor packed, Operand padding) const {
    Tensor steps = gather(packed, where(isInside, places, 0), 0);
    return where(alignAt(isInside, 0, steps.rank()), steps, padding);
  }

private:
  Tensor isInside;
  Tensor places;
};

Values packPadded(const Call &call) {
  Tensor x = call.flag(2) ? moveAxis(call[0], 1, 0) : call[0];
  Tensor lengths = withShape(convert(call.ranked(1, 1), DType::I64), x.dim(1));
  Tensor isWrong = (lengths < 1) | (lengths > padAxis(lengths, 0, 1, -1, largestSize));
  require(eq(bind(reduce(Function::Max, isWrong, 0)), 0),
          "the lengths must be positive and sorted, the longest first");
  Dim steps = bindSize(maximum(reduce(Function::Max, lengths, 0), 0));
  require(le(steps, x.dim(0)), "a length of {} does not fit {} steps", steps, x.dim(0));
  Tensor isInside = unsqueeze(iota(steps), 1) < lengths;
  return {gather(mergeAxes(x, 0, 2), positionsOf(isInside), 0),
          squeeze(sum(convert(isInside, DType::I64), 1), 1)};
}

Values padPacked(const Call &call) {
  Packing packing(call[1]);
  Tensor padding = call.scalar(3, call[0].dtype());
  Tensor x = packing.pad(call[0], padding);
  Dim steps = simplify(select(call.dim(4) - 1, call.dim(4), x.dim(0)));
  require(ge(steps, x.dim(0)), "a total length of {} is less than the longest, {}", steps,
          x.dim(0));
  Dims none(x.rank(), 0);
  x = pad(x, none, replaced(none, 0, steps - x.dim(0)), padding);
  return {call.flag(2) ? moveAxis(x, 0, 1) : x, packing.lengths()};
}

enum class Kind : uint8_t { Tanh, Relu, Gru, Lstm };

/// The parameters of one layer in one direction. The biases and the projection may be absent.
struct Layer {
  Kind kind;
  Tensor inputWeights;
  Tensor hiddenWeights;
  Tensor inputBias;
  Tensor hiddenBias;
  Tensor projection;

  /// With its gates in the order of the cells.
  Tensor reordered(Tensor parameter) const {
    Axes order = kind == Kind::Lstm  ? Axes{0, 3, 1, 2}
                 : kind == Kind::Gru ? Axes{1, 0, 2}
                                     : Axes{0};
    Tensors gates = splitEvenly(widen(parameter), 0, std::ssize(order));
    return concat(llvm::map_to_vector(order, [&](int64_t gate) { return gates[gate]; }), 0);
  }

  /// What `cell` takes for `x`.
  Tensor weighted(Tensor x) const {
    x = matrixProduct(widen(x), transposed(reordered(inputWeights)));
    return inputBias ? x + reordered(inputBias) : x;
  }

  Cell cell() const {
    Tensor weights = transposed(reordered(hiddenWeights));
    Tensor bias = hiddenBias ? reordered(hiddenBias) : full(weights.dim(1), 0, weights.dtype());
    auto recur = [=](Tensor hidden) { return matmul(hidden, weights) + bias; };
    auto squash = [](Tensor x) { return tanh(x); };
    if (kind == Kind::Gru)
      return GruCell{weights, bias, sigmoid, squash, /*resetsAfter=*/true};
    if (kind != Kind::Lstm)
      return plainCell(recur, kind == Kind::Relu ? TensorFunction(relu) : squash);
    Tensor projecting = projection ? transposed(widen(projection)) : Tensor();
    return [=](Tensor input, ArrayRef<Tensor> state) {
      Tensors next = LstmCell{recur, sigmoid, squash, squash}(input, state);
      if (projecting)
        next[0] = matmul(next[0], projecting);
      return next;
    };
  }
};

Tensors stateAt(const Call &call, size_t position, Kind kind) {
  Tensors state = kind == Kind::Lstm ? call.tensors(position) : Tensors{call[position]};
  check(kind != Kind::Lstm || state.size() == 2, "its state must be two tensors");
  return llvm::map_to_vector<4>(state, widen);
}

Values oneStep(const Call &call, Kind kind) {
  Layer layer{kind, call.ranked(2, 2), call.ranked(3, 2), call.optional(4), call.optional(5)};
  Values results;
  for (Tensor part : layer.cell()(layer.weighted(call.ranked(0, 2)), stateAt(call, 1, kind)))
    results.push_back(convert(part, call[0].dtype()));
  return results;
}

/// Runs all layers over `x`, which is `[steps, batch, features]`. The arguments from `first` on are
/// the state, the parameters, whether those have biases, the number of layers, the dropout,
/// whether it trains, and whether it runs both ways.
Tensors allSteps(const Call &call, Kind kind, Tensor x, size_t first, Tensor lengths) {
  Tensors initial = stateAt(call, first, kind);
  Tensors parameters = call.tensors(first + 1);
  bool hasBiases = call.flag(first + 2);
  int64_t depth = call.integer(first + 3);
  int64_t directions = call.flag(first + 6) ? 2 : 1;
  check(
      depth == 1 || call.real(first + 4) == 0 || !call.flag(first + 5),
      "dropout between its layers is for training; call .eval() on the model before exporting it");
  int64_t given = std::ssize(parameters);
  int64_t plain = hasBiases ? 4 : 2;
  check(depth >= 1 && depth <= given, "it cannot have {0} layers", depth);
  bool projects = kind == Kind::Lstm && given == depth * directions * (plain + 1);
  check(given == depth * directions * (plain + projects), "it cannot have {0} parameters", given);
  for (Tensor &part : initial) {
    check(part.rank() == 3, "its state must have rank 3");
    part = withShape(part, {depth * directions, x.dim(1), part.dim(2)});
  }

  SmallVector<Tensors, 2> lasts(initial.size());
  ArrayRef<Tensor> remaining = parameters;
  auto take = [&](bool isThere) { return isThere ? remaining.consume_front() : Tensor(); };
  for (int64_t level : llvm::seq(depth)) {
    Tensors outputs;
    for (int64_t direction : llvm::seq(directions)) {
      Layer layer{kind, take(true), take(true), take(hasBiases), take(hasBiases), take(projects)};
      Tensors state = llvm::map_to_vector<4>(
          initial, [&](Tensor all) { return pick(all, 0, level * directions + direction); });
      Tensors results = runCell(layer.cell(), layer.weighted(x), state, lengths, direction == 1);
      outputs.push_back(results.front());
      for (auto [parts, last] : llvm::zip(lasts, llvm::drop_begin(results)))
        parts.push_back(last);
    }
    x = concat(outputs, 2);
  }
  Tensors results{x};
  for (const Tensors &parts : lasts)
    results.push_back(stack(parts, 0));
  for (Tensor &result : results)
    result = convert(result, call[0].dtype());
  return results;
}

Values onPadded(const Call &call, Kind kind) {
  int64_t timeAxis = call.flag(8) ? 1 : 0;
  Tensors results = allSteps(call, kind, moveAxis(call.ranked(0, 3), timeAxis, 0), 1, {});
  results[0] = moveAxis(results[0], 0, timeAxis);
  return results;
}

Values onPacked(const Call &call, Kind kind) {
  Packing packing(call[1]);
  Tensor x = call.ranked(0, 2);
  Tensors results = allSteps(call, kind, packing.pad(x, 0), 2, packing.lengths());
  results[0] = withShape(packing.pack(results[0]), {x.dim(0), results[0].dim(2)});
  return results;
}

} // namespace

void addRecurrentRules(Rules &rules) {
  using enum Kind;
  for (auto [name, kind] :
       {std::pair("rnn_tanh", Tanh), {"rnn_relu", Relu}, {"gru", Gru}, {"lstm", Lstm}}) {
    rules.add(format("{0}_cell", name), [=](const Call &call) { return oneStep(call, kind); });
    rules.add(format("{0}.input", name), Strides::Unknown,
              [=](const Call &call) { return onPadded(call, kind); });
    rules.add(format("{0}.data", name), [=](const Call &call) { return onPacked(call, kind); });
  }
  rules.add("_pack_padded_sequence", packPadded);
  rules.add("_pad_packed_sequence", Strides::Unknown, padPacked);
}

} // namespace tenon::aten
