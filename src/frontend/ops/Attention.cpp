#include "frontend/ops/Attention.h"

#include "frontend/ops/Arithmetic.h"
#include "frontend/ops/Normalization.h"
#include "frontend/ops/Products.h"
#include "frontend/ops/Reductions.h"
#include "frontend/ops/Shapes.h"
#include "frontend/ops/Slicing.h"

namespace tenon {

Tensor splitHeads(Tensor x, Dim heads) {
  check(x.rank() == 3, "{0} must be [batch, length, features]", x);
  Dim width = divideEvenly(x.dim(2), heads, "the number of features");
  return moveAxis(splitAxis(x, 2, {heads, width}), 2, 1);
}

Tensor mergeHeads(Tensor x) { return mergeAxes(moveAxis(x, 1, 2), 2, 4); }

Tensor shareHeads(Tensor x, Dim heads) {
  if (proves(eq(x.dim(1), heads)))
    return x;
  Tensor shared = repeatEach(x, 1, divideEvenly(heads, x.dim(1), "the number of heads"));
  return withShape(shared, replaced(shared.shape(), 1, heads));
}

Tensor biasFrom(Tensor allowed, double penalty, DType dtype) {
  return where(allowed, scalar(0, dtype), penalty);
}

Attended attend(Tensor query, Tensor key, Tensor value, const AttentionOptions &options) {
  for (Tensor operand : {query, key, value}) {
    check(operand.rank() == 4, "{0} must be [batch, heads, length, width]", operand);
    require(eq(operand.dim(0), query.dim(0)), "the batch sizes {} and {} differ", query.dim(0),
            operand.dim(0));
  }
  Attended result;
  Tensor products = matmul(widen(query), transposed(shareHeads(widen(key), query.dim(1))));
  DType dtype = products.dtype();
  result.scores = options.scale ? scaled(products, *options.scale)
                                : products * (1 / sqrt(fromDim(query.dim(3), dtype)));
  result.capped =
      options.softcap > 0 ? tanh(result.scores / options.softcap) * options.softcap : result.scores;
  result.biased = affine(result.capped, {}, options.bias);

  Tensor logits = options.inDouble ? convert(result.biased, DType::F64) : result.biased;
  if (options.changeScores)
    logits = options.changeScores(logits);
  if (options.sink) {
    Tensor sink = convert(options.sink, logits.dtype());
    Tensor largest = maximum(reduce(Function::Max, logits, -1), sink);
    Tensor weights = exp(logits - largest);
    result.weights = weights / (sum(weights, -1) + exp(sink - largest));
  } else {
    result.weights = softmax(logits, -1);
  }
  if (options.bias && !options.leavesAKey) {
    Tensor bias = options.bias.rank() == 0 ? flatten(options.bias) : options.bias;
    result.weights = where(equal(reduce(Function::Max, bias, -1), -infinity), 0, result.weights);
  }
  if (options.changeWeights)
    result.weights = options.changeWeights(result.weights);
  Tensor values = shareHeads(convert(value, dtype), query.dim(1));
  result.output = convert(matmul(convert(result.weights, dtype), values), query.dtype());
  return result;
}

Tensor rotate(Tensor x, Tensor cosines, Tensor sines, bool interleaved) {
  check(x.rank() == 4, "{0} must be [batch, heads, length, width]", x);
  check(cosines.rank() == 3 && sines.rank() == 3, "the angles must be [batch, length, pairs]");
  Dim pairs = cosines.dim(2);
  require(le(2 * pairs, x.dim(3)), "{} pairs do not fit a width of {}", pairs, x.dim(3));
  Tensor first = widen(slice(x, 3, 0, pairs, interleaved ? 2 : 1));
  Tensor second = widen(slice(x, 3, interleaved ? 1 : pairs, pairs, interleaved ? 2 : 1));
  cosines = broadcastTo(unsqueeze(convert(cosines, first.dtype()), 1), first.shape());
  sines = broadcastTo(unsqueeze(convert(sines, first.dtype()), 1), first.shape());
  Tensors halves{first * cosines - second * sines, first * sines + second * cosines};
  Tensor turned = interleaved ? mergeAxes(stack(halves, 4), 3, 5) : concat(halves, 3);
  return concat({convert(turned, x.dtype()), slice(x, 3, 2 * pairs, x.dim(3) - 2 * pairs)}, 3);
}

} // namespace tenon
