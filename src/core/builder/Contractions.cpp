#include "core/builder/Builder.h"

namespace tenon {

static void checkFactors(Tensor a, Tensor b) {
  check(a.dtype() == b.dtype() && a.dtype() != DType::Bool && a.rank() >= 2 && b.rank() >= 2,
        "cannot multiply {0} by {1}", a, b);
}

Tensor matmul(Tensor a, Tensor b) {
  checkFactors(a, b);
  require(eq(a.dim(-1), b.dim(-2)), "cannot multiply {} by {}: the inner sizes differ", a.shape(),
          b.shape());
  Dims batch =
      broadcastShapes(ArrayRef<Dim>(a.shape()).drop_back(2), ArrayRef<Dim>(b.shape()).drop_back(2));
  bool isShared = product(ArrayRef<Dim>(b.shape()).drop_back(2)) == 1;
  auto batched = [&](Dim rows, Dim columns) {
    Dims shape = batch;
    llvm::append_values(shape, rows, columns);
    return shape;
  };
  Dim rows = a.dim(-2);
  Dim depth = a.dim(-1);
  Dim columns = b.dim(-1);

  Builder &builder = Builder::current();
  a = broadcastTo(a, batched(rows, depth));
  b = isShared ? reshape(b, {b.dim(-2), columns}) : broadcastTo(b, batched(b.dim(-2), columns));
  return builder.make<MatmulOp>(
      {builder.refine(a, batched(rows, depth)),
       builder.refine(b, isShared ? Dims{depth, columns} : batched(depth, columns))},
      batched(rows, columns), a.dtype());
}

Tensor convolution(Tensor x, Tensor weights, const Window &window, int64_t groups) {
  checkFactors(x, weights);
  size_t spatial = x.rank() - 2;
  check(weights.rank() == x.rank(), "the input {0} and the weights {1} differ in rank", x, weights);
  check(window.strides.size() == spatial && window.dilations.size() == spatial &&
            window.low.size() == spatial && window.high.size() == spatial,
        "strides, dilations and pads must each cover {0} spatial axes", spatial);
  auto isPositive = [](int64_t value) { return value > 0; };
  check(groups > 0 && llvm::all_of(window.strides, isPositive) &&
            llvm::all_of(window.dilations, isPositive),
        "groups, strides and dilations must be positive");
  require(eq(x.dim(-1), weights.dim(-2) * groups),
          "the input has {} channels, and the weights take {} in each of {} groups", x.dim(-1),
          weights.dim(-2), groups);
  require(eq(mod(weights.dim(-1), groups), 0), "{} filters do not divide into {} groups",
          weights.dim(-1), groups);

  Builder &builder = Builder::current();
  Dims shape = {x.dim(0)};
  for (int64_t axis : llvm::seq<int64_t>(x.rank() - 2)) {
    Dim padded = x.dim(axis + 1) + window.low[axis] + window.high[axis];
    Dim span = (weights.dim(axis) - 1) * window.dilations[axis] + 1;
    require(ge(padded, span), "a window of {} does not fit in a padded size of {}", span, padded);
    shape.push_back(builder.settle(floorDiv(padded - span, window.strides[axis]) + 1));
  }
  shape.push_back(weights.dim(-1));
  return builder.make<ConvolutionOp>(
      {x, weights}, builder.facts().simplify(shape), x.dtype(),
      {builder.attribute("strides", window.strides),
       builder.attribute("dilations", window.dilations),
       builder.attribute("low", builder.facts().simplify(window.low)),
       builder.attribute("groups", groups)});
}

} // namespace tenon
