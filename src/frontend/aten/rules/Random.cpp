/// Random numbers. They have PyTorch's distributions, but not its sequence.

#include "frontend/ops/Random.h"

#include "frontend/aten/Rules.h"
#include "frontend/ops/Arithmetic.h"
#include "frontend/ops/Reductions.h"
#include "frontend/ops/Search.h"
#include "frontend/ops/Shapes.h"

namespace tenon::aten {
namespace {

Tensor nextKey(const Call &call) {
  Tensor draws = call.draws.tensor();
  call.draws.alias().write(nextDraws(draws));
  return deriveKey(draws, countOfDraws(draws), scalar(0, DType::U32));
}

Tensor uniform(const Call &call, ArrayRef<Dim> shape) {
  return randomUniform(shape, nextKey(call));
}

Tensor normal(const Call &call, ArrayRef<Dim> shape) {
  return normalFromUniform(uniform(call, joined(Dim(2), shape)));
}

/// Rounds down to what `dtype` holds at every magnitude below 1, so that it never gives 1.
Tensor uniformAs(const Call &call, ArrayRef<Dim> shape, DType dtype) {
  check(isFloat(dtype), "it gives floats, not {0}", dtype);
  double steps = dtype == DType::F64   ? 0x1p53
                 : dtype == DType::F32 ? 0x1p24
                 : dtype == DType::F16 ? 0x1p11
                                       : 0x1p8;
  return convert(floor(uniform(call, shape) * steps) / steps, dtype);
}

Tensor normalAs(const Call &call, ArrayRef<Dim> shape, DType dtype) {
  check(isFloat(dtype), "it gives floats, not {0}", dtype);
  return convert(normal(call, shape), dtype);
}

Tensor integers(const Call &call, Dim low, Dim high, ArrayRef<Dim> shape, DType dtype) {
  require(lt(low, high), "there is no integer from {} to below {}", low, high);
  Tensor count = fromDim(high, DType::U64) - fromDim(low, DType::U64);
  Tensor offsets =
      convert(map(Function::Rem, {randomBits(shape, nextKey(call)), count}), DType::I64);
  return convert(offsets + fromDim(low), dtype);
}

Tensor bernoulli(const Call &call, Tensor probability) {
  Tensor x = call[0];
  probability = broadcastTo(convert(probability, DType::F64), x.shape());
  return convert(uniform(call, x.shape()) < probability, x.dtype());
}

/// The mean and the deviation are the arguments from `first` on.
Tensor normalAround(const Call &call, size_t first, ArrayRef<Dim> shape, DType dtype) {
  Tensor deviation = convert(call[first + 1], dtype);
  return normalAs(call, shape, dtype) * deviation + convert(call[first], dtype);
}

Tensor exponential(const Call &call, ArrayRef<Dim> shape) {
  return -map(Function::Log1p, {-uniform(call, shape)});
}

Tensor multinomial(const Call &call) {
  check(call[0].rank() == 1 || call[0].rank() == 2, "its weights must be a vector or a matrix");
  Tensor weights = convert(call[0], DType::F64);
  Tensor totals = sum(weights, -1);
  Tensor isValid = (weights >= 0) & (totals > 0) & (totals < infinity);
  require(eq(bind(reduce(Function::Min, flatten(isValid), 0)), 1),
          "its weights must be finite and not negative, with a positive sum");
  require(ge(weights.dim(-1), 1), "it has no classes to draw from");
  // Each class waits for a time that is exponential at the rate of its weight, and the first win.
  if (!call.flag(2))
    return sortedPositions(weights / exponential(call, weights.shape()), -1, call.dim(1), true);
  Tensor bounds = unsqueeze(cumulative(Function::Add, weights / totals, -1), -2);
  Dims shape = replaced(weights.shape(), weights.rank() - 1, call.dim(1));
  Tensor classes = sum(convert(bounds <= unsqueeze(uniform(call, shape), -1), DType::I64), -1);
  return minimum(squeeze(classes, -1), fromDim(weights.dim(-1) - 1));
}

/// The result, and which elements are kept. One draw serves all after the first `rank` axes.
Values dropOut(const Call &call, int64_t rank) {
  double probability = call.real(1);
  check(probability >= 0 && probability <= 1, "{0} is no probability", probability);
  Dims shape = call.alias(0).shape();
  if (!call.flag(2, true) || probability == 0)
    return {call.value(0), full(shape, 1, DType::Bool)};
  for (Dim &size : llvm::drop_begin(shape, std::min(rank, std::ssize(shape))))
    size = 1;
  Tensor isKept = uniform(call, shape) >= probability;
  Tensor factors = where(isKept, scalar(1 / (1 - probability), DType::F64), 0);
  return {widened(call[0], [&](Tensor x) { return x * convert(factors, x.dtype()); }), isKept};
}

void addDropouts(Rules &rules) {
  rules.add("dropout", [](const Call &call) { return dropOut(call, INT64_MAX).front(); });
  rules.add("feature_dropout", [](const Call &call) { return dropOut(call, 2).front(); });
  rules.add("native_dropout", [](const Call &call) -> Values {
    Values results = dropOut(call, INT64_MAX);
    return {results[0].tensor(), results[1]};
  });
  rules.add("alpha_dropout feature_alpha_dropout", [](const Call &call) {
    check(!call.flag(2) || call.real(1) == 0,
          "it is not supported in training; call .eval() on the model before exporting it");
    return call.value(0);
  });
}

} // namespace

void addRandomRules(Rules &rules) {
  addDropouts(rules);
  for (auto [name, draw] : {std::pair("rand", &uniformAs), {"randn", &normalAs}}) {
    rules.add(name, [=](const Call &call) {
      return draw(call, call.dims(0), call.dtype(1, DType::F32));
    });
    rules.add(format("{0}_like", name), [=](const Call &call) {
      return draw(call, call[0].shape(), call.dtype(1, call[0].dtype()));
    });
  }
  rules.add("randint", [](const Call &call) {
    return integers(call, 0, call.dim(0), call.dims(1), call.dtype(2, DType::I64));
  });
  rules.add("randint.low", [](const Call &call) {
    return integers(call, call.dim(0), call.dim(1), call.dims(2), call.dtype(3, DType::I64));
  });
  rules.add("randint_like", [](const Call &call) {
    return integers(call, 0, call.dim(1), call[0].shape(), call.dtype(2, call[0].dtype()));
  });
  rules.add("randint_like.low_dtype", [](const Call &call) {
    return integers(call, call.dim(1), call.dim(2), call[0].shape(),
                    call.dtype(3, call[0].dtype()));
  });
  rules.add("randperm", [](const Call &call) {
    return convert(sortedPositions(uniform(call, call.dim(0)), 0, call.dim(0), false),
                   call.dtype(1, DType::I64));
  });
  rules.add("bernoulli", [](const Call &call) { return bernoulli(call, call[0]); });
  rules.add("bernoulli.p bernoulli.float bernoulli.Tensor",
            [](const Call &call) { return bernoulli(call, call[1]); });
  rules.add("uniform", [](const Call &call) {
    DType dtype = call[0].dtype();
    Tensor low = call.scalar(1, dtype, 0);
    return uniformAs(call, call[0].shape(), dtype) * (call.scalar(2, dtype, 1) - low) + low;
  });
  Rule normalLike{
      [](const Call &call) { return normalAround(call, 1, call[0].shape(), call[0].dtype()); }};
  rules.add("normal_functional", normalLike);
  rules.add("normal_", inPlace(normalLike));
  rules.add("normal.Tensor_float normal.float_Tensor normal.Tensor_Tensor", [](const Call &call) {
    return normalAround(call, 0, broadcastShapes(call[0].shape(), call[1].shape()),
                        call[call.value(0).isTensor() ? 0 : 1].dtype());
  });
  rules.add("normal.float_float", [](const Call &call) {
    return normalAround(call, 0, call.dims(2), call.dtype(4, DType::F32));
  });
  rules.add("exponential", [](const Call &call) {
    return convert(exponential(call, call[0].shape()) / call.real(1, 1), call[0].dtype());
  });
  rules.add("multinomial", multinomial);
}

} // namespace tenon::aten
