#include "frontend/ops/Normalization.h"
#include "frontend/aten/Rules.h"
#include "frontend/ops/Arithmetic.h"
#include "frontend/ops/Reductions.h"
#include "frontend/ops/Shapes.h"

namespace tenon::aten {
namespace {

using Softmax = Tensor (*)(Tensor, ArrayRef<int64_t>);

Tensor alongAxis(Softmax function, const Call &call, DType dtype) {
  int64_t axis = call.axis(1);
  return function(convert(call[0], dtype), call[0].rank() == 0 ? Axes() : Axes{axis});
}

/// Gives zeros where every element is minus infinity.
Tensor safeSoftmax(Tensor x, ArrayRef<int64_t> axes) {
  return where(reduce(Function::Min, equal(x, -infinity), axes), 0, softmax(x, axes));
}

/// The last axes, whose sizes are the argument at 1.
Axes normalizedAxes(const Call &call) {
  Tensor x = call[0];
  Dims sizes = call.dims(1);
  checkLeastRank(x, std::ssize(sizes));
  Axes axes = axisRange(x.rank() - std::ssize(sizes), x.rank());
  for (auto [axis, size] : llvm::zip(axes, sizes))
    require(eq(x.dim(axis), size), "the input {} does not end in {}", x.shape(), sizes);
  return axes;
}

/// As `standardize`, with an epsilon that may be known only at run time.
Standardized standardized(Tensor x, ArrayRef<int64_t> axes, const Call &call, size_t position) {
  Tensor epsilon = call.scalar(position, accumulatorOf(x.dtype()), 1e-5);
  std::optional<double> known = epsilon.uniformValue();
  Standardized result = standardize(x, axes, known.value_or(0));
  if (!known) {
    result.inverseDeviation = 1 / sqrt(result.variance + epsilon);
    result.values = (widen(x) - result.mean) * result.inverseDeviation;
  }
  return result;
}

/// The statistics have the dtype of the parameters, where there are any.
DType statisticsType(const Call &call, std::initializer_list<size_t> parameters) {
  for (size_t position : parameters)
    if (call.value(position).isTensor())
      return call.value(position).dtype();
  return call.value(0).dtype();
}

Values layerNorm(const Call &call) {
  Tensor x = call[0];
  Standardized normal = standardized(x, normalizedAxes(call), call, 4);
  DType dtype = statisticsType(call, {2, 3});
  return {convert(affine(normal.values, call.optional(2), call.optional(3)), x.dtype()),
          convert(normal.mean, dtype), convert(normal.inverseDeviation, dtype)};
}

Tensor rmsNorm(const Call &call) {
  Tensor x = call[0];
  double epsilon = call.real(3, x.dtype() == DType::F64 ? std::numeric_limits<double>::epsilon()
                                                        : std::numeric_limits<float>::epsilon());
  return convert(affine(divideByRms(x, normalizedAxes(call), epsilon), call.optional(2), {}),
                 x.dtype());
}

/// Applies the scale at `position` and the bias after it, each with a value for each channel.
Tensor channelAffine(Tensor values, const Call &call, size_t position) {
  auto aligned = [&](Tensor given) { return given ? perChannel(given, values) : given; };
  return convert(
      affine(values, aligned(call.optional(position)), aligned(call.optional(position + 1))),
      call[0].dtype());
}

Values groupNorm(const Call &call, Dim groups, size_t scalePosition, size_t epsilonPosition) {
  Tensor x = call[0];
  checkLeastRank(x, 2);
  Tensor grouped =
      splitAxis(x, 1, {groups, divideEvenly(x.dim(1), groups, "the number of channels")});
  Axes axes = axisRange(2, grouped.rank());
  Standardized normal = standardized(grouped, axes, call, epsilonPosition);
  DType dtype = statisticsType(call, {scalePosition, scalePosition + 1});
  return {channelAffine(reshape(normal.values, x.shape()), call, scalePosition),
          convert(squeeze(normal.mean, axes), dtype),
          convert(squeeze(normal.inverseDeviation, axes), dtype)};
}

/// The arguments start with the input, the scale and the bias.
struct BatchNorm {
  /// Whether the running mean and variance come next.
  bool hasRunning;
  /// Whether it takes its statistics from the input.
  bool measures;
  size_t epsilonPosition;
  /// Whether each item of the batch has statistics of its own.
  bool isPerItem = false;

  /// The result, the mean and inverse deviation that it has measured, and the running statistics
  /// after it, which are `None` if it has none.
  Values operator()(const Call &call) const {
    Tensor x = widen(call[0]);
    checkLeastRank(x, 2);
    auto running = [&](size_t position) {
      return perChannel(convert(call[position], x.dtype()), x);
    };
    if (!measures) {
      Tensor epsilon = call.scalar(epsilonPosition, x.dtype());
      Tensor none = full(Dim(0), 0, call[3].dtype());
      return {channelAffine((x - running(3)) * (1 / sqrt(running(4) + epsilon)), call, 1), none,
              none, call[3], call[4]};
    }
    Axes axes = axisRange(2, x.rank());
    if (!isPerItem)
      axes.insert(axes.begin(), 0);
    Standardized normal = standardized(x, axes, call, epsilonPosition);
    DType dtype = statisticsType(call, {1, 2, 3});
    Values results{channelAffine(normal.values, call, 1), convert(flatten(normal.mean), dtype),
                   convert(flatten(normal.inverseDeviation), dtype), Value(), Value()};
    Dim count = 1;
    for (int64_t axis : axes)
      count = count * x.dim(axis);
    Tensor unbiased = normal.variance * fromDim(count, x.dtype()) / fromDim(count - 1, x.dtype());
    for (auto [position, measured] : {std::pair(3, normal.mean), {4, unbiased}}) {
      if (!hasRunning || !call.has(position))
        continue;
      Tensor momentum = call.scalar(epsilonPosition - 1, x.dtype());
      Tensor next = running(position) * (1 - momentum) + mean(measured, 0) * momentum;
      results[position] = convert(flatten(next), call[position].dtype());
    }
    return results;
  }
};

/// A batch norm with the usual arguments, which updates its running statistics in place if it
/// measures. It has `count` results.
Rule updating(size_t count, bool isPerItem = false) {
  auto build = [=](const Call &call) {
    Values results = BatchNorm{true, call.flag(5), 7, isPerItem}(call);
    for (size_t position : {3, 4})
      if (call.flag(5) && call.has(position))
        call.alias(position).write(results[position].tensor());
    results.resize(count);
    return results;
  };
  return {build, Strides::Usual, true};
}

/// The weights, and the norms of their directions, each of which is over all axes but one.
Values weightNorm(const Call &call) {
  Tensor directions = widen(call[0]);
  Axes axes = axisRange(0, directions.rank());
  if (call.integer(2, 0) != -1)
    llvm::erase(axes, call.axis(2, 0));
  Tensor norms = norm(directions, axes, 2);
  Tensor lengths = widen(call[1]);
  Dims shape = lengths.count() == norms.count() ? lengths.shape() : norms.shape();
  if (shape != norms.shape())
    lengths = reshape(lengths, norms.shape());
  return {convert(directions * (lengths / norms), call[0].dtype()), reshape(norms, shape)};
}

Values firstOf(Values results, size_t count) {
  results.resize(count);
  return results;
}

} // namespace

void addNormalizationRules(Rules &rules) {
  auto addSoftmax = [&](StringRef name, Softmax function) {
    rules.add(format("{0}.int", name), Strides::Contiguous, [=](const Call &call) {
      return alongAxis(function, call, call.dtype(2, call[0].dtype()));
    });
    rules.add(format("_{0}", name), Strides::Contiguous, [=](const Call &call) {
      return alongAxis(function, call, call.flag(2) ? DType::F32 : call[0].dtype());
    });
  };
  addSoftmax("softmax", softmax);
  addSoftmax("log_softmax", logSoftmax);
  rules.add("_safe_softmax", [](const Call &call) {
    return alongAxis(safeSoftmax, call, call.dtype(2, call[0].dtype()));
  });

  rules.add("native_layer_norm", Strides::Contiguous, layerNorm);
  rules.add("layer_norm", Strides::Contiguous,
            [](const Call &call) { return layerNorm(call).front(); });
  rules.add("_weight_norm_interface", weightNorm);
  rules.add("_weight_norm", [](const Call &call) { return weightNorm(call).front(); });
  rules.add("rms_norm", rmsNorm);
  rules.add("group_norm",
            [](const Call &call) { return groupNorm(call, call.dim(1), 2, 4).front(); });
  rules.add("native_group_norm",
            [](const Call &call) { return groupNorm(call, call.dim(6), 1, 7); });

  rules.add("batch_norm", updating(1));
  rules.add("native_batch_norm _native_batch_norm_legit", updating(3));
  rules.add("instance_norm", updating(1, /*isPerItem=*/true));
  rules.add("_native_batch_norm_legit_functional",
            [](const Call &call) { return BatchNorm{true, call.flag(5), 7}(call); });
  rules.add("_native_batch_norm_legit_no_training",
            [](const Call &call) { return firstOf(BatchNorm{true, false, 6}(call), 3); });
  rules.add("_native_batch_norm_legit.no_stats",
            [](const Call &call) { return firstOf(BatchNorm{false, true, 5}(call), 3); });
}

} // namespace tenon::aten
