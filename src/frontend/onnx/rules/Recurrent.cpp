#include "frontend/ops/Recurrent.h"
#include "frontend/onnx/Rules.h"
#include "frontend/ops/Activations.h"
#include "frontend/ops/Products.h"
#include "frontend/ops/Quantization.h"
#include "frontend/ops/Shapes.h"
#include "frontend/ops/Slicing.h"

namespace tenon::onnx {
namespace {

/// Reads `activations`. Each that has parameters takes the next of the lists of those.
SmallVector<TensorFunction> activationsOf(const Node &node, const Texts &defaults,
                                          int64_t directions) {
  Texts names = node.texts("activations");
  if (names.empty())
    for (int64_t left = directions; left > 0; --left)
      names.append(defaults);
  check(names.size() >= defaults.size() * directions, "it has too few activations");
  Reals alphas = node.reals("activation_alpha");
  Reals betas = node.reals("activation_beta");
  auto next = [](Reals &list, double otherwise) {
    if (list.empty())
      return otherwise;
    double first = list.front();
    list.erase(list.begin());
    return first;
  };

  auto parse = [&](const std::string &name) -> TensorFunction {
    if (name == "relu")
      return relu;
    if (name == "tanh")
      return [](Tensor x) { return tanh(x); };
    if (name == "sigmoid")
      return sigmoid;
    if (name == "softsign")
      return softsign;
    if (name == "softplus")
      return softplus;
    if (name == "elu")
      return [a = next(alphas, 1)](Tensor x) { return elu(x, a); };
    if (name == "leakyrelu")
      return [a = next(alphas, 0.01)](Tensor x) { return leakyRelu(x, a); };
    if (name == "thresholdedrelu")
      return [a = next(alphas, 1)](Tensor x) { return thresholdedRelu(x, a); };
    if (name == "hardsigmoid")
      return
          [a = next(alphas, 0.2), b = next(betas, 0.5)](Tensor x) { return hardSigmoid(x, a, b); };
    if (name == "affine")
      return [a = next(alphas, 1), b = next(betas, 0)](Tensor x) { return x * a + b; };
    if (name == "scaledtanh")
      return [a = next(alphas, 1), b = next(betas, 1)](Tensor x) { return tanh(x * b) * a; };
    fail("there is no activation '{0}'", name);
  };
  return llvm::map_to_vector(names, [&](StringRef name) { return parse(name.lower()); });
}

/// One direction of a layer, in f32 or f64.
struct Direction {
  const Node &node;
  int64_t index;
  Dim hidden;
  ArrayRef<TensorFunction> activations;

  /// This direction's part of an input that has one of `shape` for each direction.
  Tensor parameter(size_t position, ArrayRef<Dim> shape) const {
    return widen(pick(withShape(node[position], joined(node[1].dim(0), shape)), 0, index));
  }

  Tensor optional(size_t position, ArrayRef<Dim> shape) const {
    return node.optional(position) ? parameter(position, shape) : Tensor();
  }

  TensorFunction clipped(size_t which) const {
    if (!node.has("clip"))
      return activations[which];
    return [limit = node.real("clip"), apply = activations[which]](Tensor x) {
      return apply(clip(x, -limit, limit));
    };
  }
};

/// Gives the function that multiplies by input 1 or 2, which takes `depth` features to `width`.
using Multiplier = TensorFunction (*)(const Direction &, size_t position, Dim depth, Dim width);

TensorFunction byFloats(const Direction &direction, size_t position, Dim depth, Dim width) {
  return [weights = transposed(direction.parameter(position, {width, depth}))](Tensor x) {
    return matmul(x, weights);
  };
}

/// The weights' scales and zero points start at input 8. The other factor is quantised as it comes.
TensorFunction byIntegers(const Direction &direction, size_t position, Dim depth, Dim width) {
  auto perColumn = [&](size_t input) {
    return direction.parameter(input, direction.node[input].rank() == 1 ? Dims() : Dims{width});
  };
  Tensor weights =
      centred(direction.parameter(position, {depth, width}), perColumn(2 * position + 7));
  return [weights, scale = perColumn(2 * position + 6)](Tensor x) {
    Quantized input = quantizeDynamically(x);
    return convert(matmul(centred(input.values, input.zeroPoint), weights), DType::F32) *
           (input.scale * scale);
  };
}

enum class Kind : uint8_t { Plain = 1, Gru = 3, Lstm = 4 };

/// The cell, and the inputs of all its steps. A kind's number is that of its gates.
std::pair<Cell, Tensor> prepare(const Direction &direction, Kind kind, Multiplier multiplier,
                                Tensor x) {
  const Node &node = direction.node;
  Dim hidden = direction.hidden;
  Dim width = hidden * static_cast<int64_t>(kind);
  Tensor bias = direction.optional(3, 2 * width);
  Tensors biases = splitEvenly(bias ? bias : full({2 * width}, 0, x.dtype()), 0, 2);
  Tensor inputs = multiplier(direction, 1, x.dim(2), width)(x);
  if (kind == Kind::Gru)
    return {GruCell{transposed(direction.parameter(2, {width, hidden})), biases[1],
                    direction.clipped(0), direction.clipped(1), node.flag("linear_before_reset")},
            inputs + biases[0]};
  TensorFunction recur = multiplier(direction, 2, hidden, width);
  inputs = inputs + (biases[0] + biases[1]);
  if (kind == Kind::Plain)
    return {plainCell(recur, direction.clipped(0)), inputs};
  return {LstmCell{recur, direction.clipped(0), direction.clipped(1), direction.activations[2],
                   direction.optional(7, 3 * hidden), node.flag("input_forget")},
          inputs};
}

template <Kind kind, Multiplier multiplier> Tensors layer(const Node &node) {
  auto backwards = node.choice<SmallVector<bool, 2>>(
      "direction", {{"forward", {false}}, {"reverse", {true}}, {"bidirectional", {false, true}}});
  int64_t directions = std::ssize(backwards);
  require(eq(node.ranked(1, 3).dim(0), directions), "it has weights for {} directions, not {}",
          node[1].dim(0), directions);
  Texts defaults = kind == Kind::Plain ? Texts{"Tanh"}
                   : kind == Kind::Gru ? Texts{"Sigmoid", "Tanh"}
                                       : Texts{"Sigmoid", "Tanh", "Tanh"};
  SmallVector<TensorFunction> activations = activationsOf(node, defaults, directions);
  // In opset 1 it said whether the first output is wanted.
  node.ignore({"output_sequence"});
  bool isBatchFirst = node.flag("layout");
  auto batchSecond = [&](Tensor x) { return isBatchFirst ? moveAxis(x, 0, 1) : x; };
  Tensor x = widen(batchSecond(node.ranked(0, 3)));
  Dim hidden = node.has("hidden_size") ? node.positive("hidden_size") : node.ranked(2, 3).dim(2);

  // The outputs of all steps, and then each part of the state; in each, one for each direction.
  SmallVector<Tensors> results(kind == Kind::Lstm ? 3 : 2);
  for (int64_t index : llvm::seq(directions)) {
    Tensors state;
    for (size_t position = 5; position < 4 + results.size(); ++position)
      state.push_back(
          node.optional(position)
              ? widen(pick(withShape(batchSecond(node[position]), {directions, x.dim(1), hidden}),
                           0, index))
              : full({x.dim(1), hidden}, 0, x.dtype()));
    Direction direction{node, index, hidden,
                        ArrayRef(activations).drop_front(index * defaults.size())};
    auto [cell, inputs] = prepare(direction, kind, multiplier, x);
    for (auto [parts, part] :
         llvm::zip(results, runCell(cell, inputs, state, node.optional(4), backwards[index])))
      parts.push_back(convert(part, node[0].dtype()));
  }
  return llvm::map_to_vector<4>(results, [&](const Tensors &parts) {
    Tensor stacked = stack(parts, -3);
    return isBatchFirst ? moveAxis(stacked, -2, 0) : stacked;
  });
}

} // namespace

void addRecurrentRules(Rules &rules) {
  rules.add("RNN", layer<Kind::Plain, byFloats>);
  rules.add("GRU", layer<Kind::Gru, byFloats>);
  rules.add("LSTM", layer<Kind::Lstm, byFloats>);
  rules.add("com.microsoft.DynamicQuantizeLSTM", layer<Kind::Lstm, byIntegers>);
}

} // namespace tenon::onnx
