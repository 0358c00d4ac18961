/// Distances and losses.

#include "frontend/aten/Pointwise.h"
#include "frontend/aten/Promotion.h"
#include "frontend/ops/Arithmetic.h"
#include "frontend/ops/Loss.h"
#include "frontend/ops/Normalization.h"
#include "frontend/ops/Reductions.h"
#include "frontend/ops/Search.h"
#include "frontend/ops/Shapes.h"

namespace tenon::aten {
namespace {

Tensor normAlong(Tensor x, int64_t axis, double order) {
  return squeeze(widened(x, [&](Tensor wide) { return norm(wide, axis, order); }), axis);
}

/// Between each row of `a` and each row of `b`.
Tensor distances(Tensor a, Tensor b, double order) {
  checkLeastRank(a, 2);
  checkLeastRank(b, 2);
  require(eq(a.dim(-1), b.dim(-1)), "the rows of {} and {} differ in length", a.shape(), b.shape());
  return normAlong(unsqueeze(a, -2) - unsqueeze(b, -3), -1, order);
}

Tensor distancesWithin(const Call &call) {
  Tensor x = call.ranked(0, 2);
  Dim rows = x.dim(0);
  Tensor pairs = positionsOf(unsqueeze(iota(rows), 1) < iota(rows));
  Tensor all = flatten(distances(x, x, call.real(1, 2)));
  return withShape(gather(all, pairs, 0), floorDiv(rows * (rows - 1), 2));
}

Tensor cosineSimilarity(ArrayRef<Tensor> x, const Call &call) {
  Dims shape = broadcastShapes(x[0].shape(), x[1].shape());
  Axes axes = shape.empty() ? Axes() : Axes{call.integer(2, 1)};
  auto unit = [&](Tensor vectors) {
    vectors = broadcastTo(vectors, shape);
    return vectors / maximum(norm(vectors, axes, 2), call.real(3, 1e-8));
  };
  return squeeze(sum(unit(x[0]) * unit(x[1]), axes), axes);
}

/// `count` is what a mean divides by.
Tensor reduced(Tensor losses, Tensor count, const Call &call, size_t position) {
  enum : uint8_t { None, Mean, Sum };
  int64_t reduction = call.integer(position, Mean);
  check(reduction >= None && reduction <= Sum, "there is no reduction {0}", reduction);
  if (reduction == None)
    return losses;
  return reduction == Sum ? sumAll(losses) : sumAll(losses) / count;
}

/// The loss and the total weight, for the arguments `x, labels, weights, reduction, ignored`.
Values likelihoodLoss(const Call &call) {
  bool isBatched = call[0].rank() > 1;
  Tensor labels = convert(isBatched ? call[1] : flatten(call[1]), DType::I64);
  Tensor ignored = fromDim(call.dim(4, -100));
  Tensor isNegative = flatten((labels < 0) & ~equal(labels, ignored));
  require(eq(bind(reduce(Function::Max, isNegative, 0)), 0), "a label is negative");
  Losses each = negativeLogLikelihood(widen(isBatched ? call[0] : unsqueeze(call[0], 0)), labels,
                                      call.optional(2), ignored);
  Tensor total = sumAll(each.weights);
  Tensor loss = reduced(isBatched ? each.values : squeeze(each.values, 0), total, call, 3);
  // PyTorch adds up no weights for a batch that it does not reduce.
  if (isBatched && call.integer(3, 1) == 0)
    total = scalar(0, total.dtype());
  return {convert(loss, call[0].dtype()), convert(total, call[0].dtype())};
}

Tensor crossEntropy(const Call &call) {
  checkLeastRank(call[0], 1);
  int64_t axis = call[0].rank() > 1 ? 1 : 0;
  Tensor logarithms = logSoftmax(widen(call[0]), axis);
  DType dtype = logarithms.dtype();
  Tensor weights =
      call.has(2) ? alignAt(widen(call.ranked(2, 1)), axis, logarithms.rank()) : Tensor();
  Tensor terms = -affine(logarithms, weights, {});
  double smoothing = call.real(5, 0);
  Tensor share = smoothing / fromDim(logarithms.dim(axis), dtype);
  if (isFloat(call[1].dtype())) {
    Tensor targets = withShape(widen(call[1]), terms.shape()) * (1 - smoothing) + share;
    Tensor losses = squeeze(sum(terms * targets, axis), axis);
    return convert(reduced(losses, fromDim(losses.count(), dtype), call, 3), call[0].dtype());
  }
  Call onLogarithms = call;
  onLogarithms.arguments[0] = logarithms;
  Values plain = likelihoodLoss(onLogarithms);
  Tensor loss = plain[0].tensor();
  if (smoothing != 0) {
    Tensor spread =
        where(equal(call[1], fromDim(call.dim(4, -100))), 0, squeeze(sum(terms, axis), axis));
    loss = loss * (1 - smoothing) + reduced(spread, plain[1].tensor(), call, 3) * share;
  }
  return convert(loss, call[0].dtype());
}

/// A loss of each element, for the arguments `x, target, reduction`.
Rule elementLoss(Tensor (*ofDistance)(Tensor, const Call &)) {
  Rule rule = pointwise(2, Yields::Float, [=](ArrayRef<Tensor> x, const Call &call) {
    Tensor losses = ofDistance(abs(x[0] - x[1]), call);
    return reduced(losses, fromDim(losses.count(), losses.dtype()), call, 2);
  });
  return {rule.build};
}

Tensor smoothed(Tensor distance, const Call &call) {
  double bend = call.real(3, 1);
  return where(distance < bend, square(distance) * 0.5 / bend, distance - 0.5 * bend);
}

} // namespace

void addDistanceRules(Rules &rules) {
  rules.add("cdist _cdist_forward", Strides::Contiguous,
            [](const Call &call) { return distances(call[0], call[1], call.real(2, 2)); });
  rules.add("pdist _pdist_forward", distancesWithin);
  rules.add("pairwise_distance", [](const Call &call) {
    Tensor difference = apply("aten.sub.Tensor", {call.value(0), call.value(1)}).tensor();
    difference = convert(difference, floatTypeOf(difference.dtype())) + call.real(3, 1e-6);
    Tensor result = normAlong(difference, -1, call.real(2, 2));
    return call.flag(4) ? unsqueeze(result, -1) : result;
  });
  rules.add("cosine_similarity", pointwise(2, Yields::Float, cosineSimilarity).build);

  rules.add("nll_loss_forward nll_loss2d_forward", likelihoodLoss);
  rules.add("nll_loss nll_loss2d nll_loss_nd",
            [](const Call &call) { return likelihoodLoss(call).front(); });
  rules.add("cross_entropy_loss", crossEntropy);
  rules.add("l1_loss", elementLoss([](Tensor distance, const Call &) { return distance; }));
  rules.add("mse_loss",
            elementLoss([](Tensor distance, const Call &) { return square(distance); }));
  rules.add("smooth_l1_loss", elementLoss(smoothed));
  rules.add("huber_loss", elementLoss([](Tensor distance, const Call &call) {
              return smoothed(distance, call) * call.real(3, 1);
            }));
}

} // namespace tenon::aten
