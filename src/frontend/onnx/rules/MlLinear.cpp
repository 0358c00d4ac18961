/// The linear models and the support vector machines of `ai.onnx.ml`.

#include "frontend/onnx/Rules.h"
#include "frontend/onnx/Scores.h"
#include "frontend/ops/Activations.h"
#include "frontend/ops/Reductions.h"
#include "frontend/ops/Shapes.h"
#include "frontend/ops/Slicing.h"
#include "support/Limits.h"

namespace tenon::onnx {
namespace {

Tensor floatRows(const Node &node) { return convert(featureRows(node), DType::F32); }

/// The attribute `name`, which has `count` entries.
Tensor vectorOf(const Node &node, StringRef name, int64_t count) {
  Reals values = node.reals(name);
  check(std::ssize(values) == count, "the attribute '{0}' has {1} entries, and needs {2}", name,
        values.size(), count);
  return realVector(values);
}

/// The `count` vectors of features in the attribute `name`, as the columns of a matrix.
Tensor columnsOf(const Node &node, StringRef name, int64_t count, Tensor x) {
  Reals values = node.reals(name);
  int64_t features = std::ssize(values) / count;
  check(features > 0 && features * count == std::ssize(values),
        "the attribute '{0}' has {1} entries, which do not make {2} rows", name, values.size(),
        count);
  require(eq(x.dim(1), features), "it takes {} features, and its input has {}", Dim(features),
          x.dim(1));
  return transpose(reshape(realVector(values), {count, features}), {1, 0});
}

Tensor linearScores(const Node &node, int64_t count) {
  Tensor x = floatRows(node);
  Tensor scores = matmul(x, columnsOf(node, "coefficients", count, x));
  return node.reals("intercepts").empty() ? scores : scores + vectorOf(node, "intercepts", count);
}

Tensor linearRegressor(const Node &node) {
  return transformScores(linearScores(node, node.positive("targets", 1)), postTransformOf(node));
}

Values linearClassifier(const Node &node) {
  node.ignore({"multi_class"});
  Tensor labels = classLabels(node, "classlabels_ints");
  int64_t classes = labels.dim(0).offset();
  if (classes == 2 && node.reals("intercepts").size() == 1) {
    Tensor second = linearScores(node, 1);
    return {binaryLabels(labels, second > 0),
            scoresOfBoth(second, /*isProbability=*/true, postTransformOf(node))};
  }
  Tensor scores = linearScores(node, classes);
  return {bestLabels(labels, scores), transformScores(scores, postTransformOf(node))};
}

/// The kernel function of each row and each of the `count` support vectors.
Tensor kernelValues(const Node &node, int64_t count) {
  enum class Kernel : uint8_t { Linear, Polynomial, Radial, Sigmoid };
  using enum Kernel;
  auto kernel = node.choice<Kernel>(
      "kernel_type",
      {{"LINEAR", Linear}, {"POLY", Polynomial}, {"RBF", Radial}, {"SIGMOID", Sigmoid}});
  Reals parameters = node.reals("kernel_params");
  check(parameters.empty() || parameters.size() == 3,
        "the attribute 'kernel_params' must hold gamma, coef0 and degree");
  parameters.resize(3);
  double gamma = parameters[0], offset = parameters[1], degree = parameters[2];

  Tensor x = floatRows(node), vectors = columnsOf(node, "support_vectors", count, x);
  // Expanding the square into a matrix product would cancel digits.
  if (kernel == Radial)
    return exp(squeeze(sum(square(unsqueeze(x, 2) - vectors), 1), 1) * -gamma);
  Tensor products = matmul(x, vectors);
  if (kernel == Linear)
    return products;
  products = products * gamma + offset;
  return kernel == Sigmoid ? tanh(products) : power(products, degree);
}

/// Without support vectors, the coefficients are those of `count` linear models.
Tensor scoresWithoutVectors(const Node &node, int64_t count) {
  node.ignore({"kernel_type", "kernel_params", "support_vectors", "prob_a", "prob_b"});
  Reals rho = node.reals("rho");
  check(!rho.empty(), "the attribute 'rho' is missing");
  Tensor x = floatRows(node);
  return matmul(x, columnsOf(node, "coefficients", count, x)) + rho.front();
}

Tensor svmRegressor(const Node &node) {
  // ONNX Runtime does not apply it.
  postTransformOf(node);
  Tensor scores;
  if (node.integer("n_supports", 0) == 0) {
    scores = scoresWithoutVectors(node, 1);
  } else {
    int64_t count = node.positive("n_supports");
    scores =
        matmul(kernelValues(node, count), unsqueeze(vectorOf(node, "coefficients", count), 1)) +
        vectorOf(node, "rho", 1);
  }
  return node.flag("one_class") ? convert(scores > 0, DType::F32) * 2 - 1 : scores;
}

int64_t pairsOf(int64_t classes) { return classes * (classes - 1) / 2; }

/// The position of a pair of different classes in the order (0, 1), (0, 2), ..., (1, 2), ...
int64_t pairOf(int64_t a, int64_t b, int64_t classes) {
  return pairsOf(classes) - pairsOf(classes - std::min(a, b)) + std::abs(a - b) - 1;
}

/// For each row and pair of classes, a score that is positive if the first of the two wins.
Tensor pairScores(const Node &node, ArrayRef<int64_t> vectorsPerClass) {
  int64_t classes = std::ssize(vectorsPerClass), pairs = pairsOf(classes), count = 0;
  Reals coefficients = node.reals("coefficients");
  for (int64_t vectors : vectorsPerClass) {
    check(vectors >= 0 && vectors <= std::ssize(coefficients),
          "the attribute 'vectors_per_class' holds {0}", vectors);
    count += vectors;
  }
  check(std::ssize(coefficients) == countOf({classes - 1, count}),
        "the attribute 'coefficients' needs {0} entries for each of {1} support vectors",
        classes - 1, count);
  check(countOf({count, pairs}) <= mostImpliedElements, "it has too many classes");
  Tensor rho = vectorOf(node, "rho", pairs);

  // A support vector has a coefficient for each class but its own.
  Array matrix = Array::zeros(DType::F32, {count, pairs});
  for (int64_t own = 0, vector = 0; own < classes; ++own)
    for (int64_t end = vector + vectorsPerClass[own]; vector < end; ++vector)
      for (int64_t row : llvm::seq(classes - 1))
        matrix.setReal(vector * pairs + pairOf(own, row < own ? row : row + 1, classes),
                       coefficients[row * count + vector]);
  return matmul(kernelValues(node, count), constant(matrix)) + rho;
}

/// From the chance that the first class of each pair wins, `[rows, i, j]`: the chance that `i`
/// beats `j`, and 0 where they are the same.
Tensor winsOf(Tensor firstWins, int64_t classes) {
  Sizes pairs;
  for (int64_t i : llvm::seq(classes))
    for (int64_t j : llvm::seq(classes))
      pairs.push_back(i == j ? 0 : pairOf(i, j, classes));
  Tensor wins = gather(firstWins, reshape(integerVector(pairs), {classes, classes}), 1);
  Tensor j = iota(classes), i = unsqueeze(j, 1);
  return where(i < j, wins, where(i > j, 1 - wins, 0));
}

/// The second method of Wu, Lin and Weng (2004), with LIBSVM's stopping rule: it minimises `pQp`
/// over the probabilities `p`, one class at a time.
Tensor coupleProbabilities(Tensor wins, int64_t classes) {
  constexpr int64_t mostSweeps = 100;
  double tolerance = 0.005 / static_cast<double>(classes);
  Tensor losses = transpose(wins, {0, 2, 1}), each = iota(classes);
  Tensor diagonal = squeeze(sum(square(losses), 2), 2);
  Tensor q = where(equal(unsqueeze(each, 1), each), unsqueeze(diagonal, 2), -(wins * losses));

  auto sweep = [&](ArrayRef<Tensor> state) -> Tensors {
    Tensor p = state[2], qp = squeeze(sum(q * unsqueeze(p, 1), 2), 2), pqp = sum(p * qp, 1);
    Tensor isOpen = reduce(Function::Max, abs(qp - pqp), 1) >= tolerance;
    auto step = [&](ArrayRef<Tensor> now) -> Tensors {
      Dim i = bind(now[1]);
      Tensor own = slice(now[3], 1, i, 1), weight = slice(diagonal, 1, i, 1);
      Tensor change = where(isOpen, (now[4] - own) / weight, 0), total = 1 + change;
      return {now[1] + 1 < classes, now[1] + 1,
              (now[2] + where(equal(each, now[1]), change, 0)) / total,
              (now[3] + change * squeeze(slice(q, 1, i, 1), 1)) / total,
              (now[4] + change * (change * weight + 2 * own)) / square(total)};
    };
    Tensor goesOn = reshape(reduce(Function::Max, isOpen, 0), {});
    return {goesOn & (state[1] + 1 < mostSweeps), state[1] + 1,
            whileLoop({goesOn, exactInteger(0), p, qp, pqp}, step)[2]};
  };
  Tensor even = full(diagonal.shape(), 1 / static_cast<double>(classes), DType::F32);
  return whileLoop({scalar(1, DType::Bool), exactInteger(0), even}, sweep)[2];
}

Values svmClassifier(const Node &node) {
  Tensor labels = classLabels(node, "classlabels_ints");
  int64_t classes = labels.dim(0).offset();
  PostTransform transform = postTransformOf(node);
  Sizes vectorsPerClass = node.integers("vectors_per_class");
  if (llvm::all_of(vectorsPerClass, [](int64_t count) { return count == 0; })) {
    Tensor scores = scoresWithoutVectors(node, classes);
    return {bestLabels(labels, scores), transformScores(scores, transform)};
  }
  check(classes >= 2 && std::ssize(vectorsPerClass) == classes,
        "it has {0} classes, and {1} entries in 'vectors_per_class'", classes,
        vectorsPerClass.size());

  Tensor scores = pairScores(node, vectorsPerClass);
  Tensor votes = sum(winsOf(convert(scores > 0, DType::F32), classes), 2);
  Tensor best = bestLabels(labels, squeeze(votes, 2));
  if (node.reals("prob_a").empty() && node.reals("prob_b").empty())
    return {best, classes > 2 ? transformScores(scores, transform)
                              : scoresOfBoth(scores, transform != PostTransform::None, transform)};

  constexpr double leastChance = 1e-7;
  Tensor logits = scores * vectorOf(node, "prob_a", pairsOf(classes)) +
                  vectorOf(node, "prob_b", pairsOf(classes));
  Tensor wins = winsOf(clip(sigmoid(-logits), leastChance, 1 - leastChance), classes);
  return {best, transformScores(coupleProbabilities(wins, classes), transform)};
}

} // namespace

void addMlLinearRules(Rules &rules) {
  rules.add("ai.onnx.ml.LinearClassifier", linearClassifier);
  rules.add("ai.onnx.ml.LinearRegressor", linearRegressor);
  rules.add("ai.onnx.ml.SVMClassifier", svmClassifier);
  rules.add("ai.onnx.ml.SVMRegressor", svmRegressor);
}

} // namespace tenon::onnx
