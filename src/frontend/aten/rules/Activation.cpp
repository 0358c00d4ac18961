#include "frontend/aten/Pointwise.h"
#include "frontend/aten/Promotion.h"
#include "frontend/ops/Activations.h"
#include "frontend/ops/Shapes.h"
#include "frontend/ops/Slicing.h"

namespace tenon::aten {
namespace {

/// An activation with parameters. `parameter(position, otherwise)` is one in the dtype of `x`.
template <typename Body> Rule parameterized(Yields yields, Body body) {
  return pointwise(1, yields, [=](ArrayRef<Tensor> x, const Call &call) {
    return body(x[0], [&](size_t position, std::optional<double> otherwise) {
      return call.scalar(position, x[0].dtype(), otherwise);
    });
  });
}

Tensor exponentialBelowZero(Tensor x, Operand alpha, Operand inputScale) {
  return where(x > 0, x, map(Function::Expm1, {x * inputScale}) * alpha);
}

Tensor geluAsAsked(ArrayRef<Tensor> x, const Call &call) {
  StringRef approximation = call.text(1, "none");
  check(approximation == "none" || approximation == "tanh",
        "the approximation must be 'none' or 'tanh', not '{0}'", approximation);
  return approximation == "none" ? gelu(x[0]) : geluByTanh(x[0]);
}

Tensor hardTanh(ArrayRef<Tensor> x, const Call &call) {
  auto bound = [&](size_t position, int64_t otherwise) {
    Value given = call.has(position) ? call.value(position) : Value::ofInteger(otherwise);
    return boundFor(given, x[0].dtype(), /*isLower=*/position == 1);
  };
  return clip(x[0], bound(1, -1), bound(2, 1));
}

/// The margin is rounded to the dtype of the input first.
Tensor hardShrink(ArrayRef<Tensor> x, const Call &call) {
  Tensor margin = call.scalar(1, floatTypeOf(call.value(0).dtype()), 0.5);
  return where(abs(x[0]) <= widen(margin), 0, x[0]);
}

Values parametricRelu(const Call &call) {
  Tensor x = call[0];
  Tensor slopes = x.rank() < 2 ? reshape(call[1], {}) : alignAt(flatten(call[1]), 1, x.rank());
  return leakyRelu(x, broadcastTo(slopes, x.shape()));
}

/// Outside training, the slope is the mean of its bounds. The first of those is at `bounds`.
Rule randomizedRelu(size_t bounds) {
  return pointwise(1, Yields::Float, [=](ArrayRef<Tensor> x, const Call &call) {
    check(!call.flag(bounds + 2),
          "it is not supported in training; call .eval() on the model before exporting it");
    double slope = (call.real(bounds, 1.0 / 8) + call.real(bounds + 1, 1.0 / 3)) / 2;
    return leakyRelu(x[0], scalar(slope, x[0].dtype()));
  });
}

} // namespace

void addActivationRules(Rules &rules) {
  using enum Yields;
  rules.add("relu", unary(Same, relu));
  rules.add("relu6", unary(Same, [](Tensor x) { return clip(x, 0, 6); }));
  rules.add("sigmoid", unary(Float, sigmoid));
  rules.add("silu", unary(Float, [](Tensor x) { return swish(x); }));
  rules.add("mish", unary(Float, [](Tensor x) { return x * tanh(softplus(x)); }));
  rules.add("log_sigmoid", unary(Float, [](Tensor x) { return -softplus(-x); }));
  rules.add("hardsigmoid", unary(Float, [](Tensor x) { return clip(x + 3, 0, 6) / 6; }));
  rules.add("hardswish", unary(Float, [](Tensor x) { return x * clip(x + 3, 0, 6) / 6; }));
  rules.add("gelu", pointwise(1, Float, geluAsAsked));
  rules.add("selu", unary(Float, [](Tensor x) {
              constexpr double alpha = 1.6732632423543772;
              constexpr double scale = 1.0507009873554805;
              return exponentialBelowZero(x, alpha, 1) * scale;
            }));

  rules.add("hardtanh", pointwise(1, Same, hardTanh));
  rules.add("leaky_relu", parameterized(Float, [](Tensor x, auto parameter) {
              return leakyRelu(x, parameter(1, 0.01));
            }));
  rules.add("rrelu", randomizedRelu(1));
  rules.add("rrelu_with_noise", randomizedRelu(2));
  rules.add("rrelu_with_noise_functional", Strides::Following, [](const Call &call) -> Values {
    return {randomizedRelu(2).build(call).front(), call[1]};
  });
  rules.add("elu", parameterized(Float, [](Tensor x, auto parameter) {
              return exponentialBelowZero(x, parameter(1, 1), parameter(3, 1)) * parameter(2, 1);
            }));
  rules.add("celu", parameterized(Float, [](Tensor x, auto parameter) {
              return exponentialBelowZero(x, parameter(1, 1), 1 / parameter(1, 1));
            }));
  rules.add("softplus", parameterized(Float, [](Tensor x, auto parameter) {
              Tensor beta = parameter(1, 1);
              return where(x * beta > parameter(2, 20), x, softplus(x * beta) / beta);
            }));
  rules.add("threshold", parameterized(Same, [](Tensor x, auto parameter) {
              return where(x <= parameter(1, std::nullopt), parameter(2, std::nullopt), x);
            }));

  rules.add("hardshrink", pointwise(1, Float, hardShrink));
  rules.add("softshrink", parameterized(Float, [](Tensor x, auto parameter) {
              return x - clip(x, -parameter(1, 0.5), parameter(1, 0.5));
            }));
  rules.add("logit", parameterized(Float, [](Tensor x, auto parameter) {
              Tensor margin = parameter(1, -infinity);
              x = where(x < margin, margin, minimum(x, 1 - margin));
              return log(x / (1 - x));
            }));
  rules.add("prelu", parametricRelu);
  rules.add("_prelu_kernel", binary(Same, [](Tensor x, Tensor a) { return leakyRelu(x, a); }));
  rules.add("glu", [](const Call &call) {
    return widened(call[0], [&](Tensor x) {
      Tensors halves = splitEvenly(x, call.axis(1, -1), 2);
      return halves[0] * sigmoid(halves[1]);
    });
  });
}

} // namespace tenon::aten
