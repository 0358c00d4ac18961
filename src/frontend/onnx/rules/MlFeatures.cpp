/// The ops of `ai.onnx.ml` that prepare features, and `ZipMap`.

#include "frontend/onnx/Rules.h"
#include "frontend/onnx/Scores.h"
#include "frontend/ops/Arithmetic.h"
#include "frontend/ops/Indexing.h"
#include "frontend/ops/Reductions.h"
#include "frontend/ops/Shapes.h"
#include "frontend/ops/Slicing.h"

#include <bit>
#include <cmath>
#include <map>

namespace tenon::onnx {
namespace {

/// The vector `values` of the attribute `name`, with one for all features of `x` or one for each.
Tensor perFeature(Tensor values, Tensor x, StringRef name) {
  checkLeastRank(x, 1);
  if (values.dim(0) != 1)
    require(eq(values.dim(0), x.dim(-1)), "the attribute '{}' has {} entries, for {} features",
            name, values.dim(0), x.dim(-1));
  return values;
}

Tensor scaler(const Node &node) {
  DType dtype = node[0].dtype() == DType::F64 ? DType::F64 : DType::F32;
  Tensor x = convert(node[0], dtype);
  if (node.has("offset"))
    x = x - perFeature(realVector(node.reals("offset"), dtype), x, "offset");
  if (node.has("scale"))
    x = x * perFeature(realVector(node.reals("scale"), dtype), x, "scale");
  return convert(x, DType::F32);
}

Tensor normalizer(const Node &node) {
  Tensor x = convert(featureRows(node), DType::F32);
  auto p = node.choice<double>("norm", {{"MAX", infinity}, {"L1", 1}, {"L2", 2}});
  // The largest value, and not the largest magnitude.
  Tensor size = p == infinity ? reduce(Function::Max, x, 1) : norm(x, 1, p);
  return reshape(x / where(equal(size, 0), 1, size), node[0].shape());
}

Tensor binarizer(const Node &node) {
  Tensor x = node[0];
  return convert(toReal(x) > node.real("threshold", 0), x.dtype());
}

Tensor imputer(const Node &node) {
  Tensor x = node[0];
  double missingReal = node.real("replaced_value_float", 0);
  int64_t missingInteger = node.integer("replaced_value_int64", 0);
  Reals reals = node.reals("imputed_value_floats");
  Sizes integers = node.integers("imputed_value_int64s");
  if (!isFloat(x.dtype()))
    return where(equal(convert(x, DType::I64), exactInteger(missingInteger)),
                 perFeature(convert(integerVector(integers), x.dtype()), x, "imputed_value_int64s"),
                 x);
  return where(std::isnan(missingReal) ? isNaN(x) : equal(x, missingReal),
               perFeature(realVector(reals, x.dtype()), x, "imputed_value_floats"), x);
}

Tensor arrayFeatureExtractor(const Node &node) {
  Tensor x = node[0];
  checkLeastRank(x, 1);
  return gather(x.rank() == 1 ? unsqueeze(x, 0) : x, notNegative(flatten(node[1]), "index"), -1);
}

Tensor featureVectorizer(const Node &node) {
  Tensors inputs = node.tensors(), parts;
  Sizes widths = node.integers("inputdimensions");
  check(widths.size() == inputs.size(), "it has {0} inputs, and {1} 'inputdimensions'",
        inputs.size(), widths.size());
  for (auto [x, width] : llvm::zip_equal(inputs, widths)) {
    checkLeastRank(x, 1);
    check(width >= 0 && width <= INT32_MAX, "the attribute 'inputdimensions' holds {0}", width);
    Tensor rows = x.rank() == 1 ? unsqueeze(x, 0) : mergeAxes(x, 1, x.rank());
    parts.push_back(padAxis(convert(rows, DType::F32), 1, 0, width - rows.dim(1)));
  }
  return concat(parts, 1);
}

Tensor oneHotEncoder(const Node &node) {
  refuseStrings(node, {"cats_strings"});
  Sizes categories = node.integers("cats_int64s");
  check(!categories.empty(), "the attribute 'cats_int64s' is missing");
  Tensor x = unsqueeze(node[0], -1);
  Tensor matches = equal(convert(x, DType::I64), integerVector(categories));
  if (isFloat(x.dtype()))
    matches = matches & ~isNaN(x);
  if (!node.flag("zeros", true)) {
    Dim unknown = bind(sumAll(convert(~reduce(Function::Max, matches, -1), DType::I64)));
    require(eq(unknown, 0), "{} of its input's values are not among its categories", unknown);
  }
  return convert(matches, DType::F32);
}

/// The vector in whichever form of the attribute `keys` or `values` the node has.
Array encoderList(const Node &node, const std::string &name) {
  refuseStrings(node, {name + "_strings"});
  if (node.has(name + "_tensor"))
    return node.array(name + "_tensor");
  if (node.has(name + "_floats")) {
    Reals reals = node.reals(name + "_floats");
    return Array::ofReals(DType::F32, std::ssize(reals), reals);
  }
  check(node.has(name + "_int64s"), "it has no {0}", name);
  Sizes integers = node.integers(name + "_int64s");
  return Array::ofIntegers(DType::I64, std::ssize(integers), integers);
}

Tensor encoderDefault(const Node &node, DType dtype) {
  node.ignore({"default_float", "default_int64", "default_string"});
  if (node.has("default_tensor"))
    return reshape(constant(node.array("default_tensor")), {});
  return isFloat(dtype) ? scalar(node.real("default_float", -0.0), dtype)
                        : exactInteger(node.integer("default_int64", -1), dtype);
}

// These two give equal numbers the same integer. All NaNs count as equal.
int64_t keyAt(const Array &keys, int64_t position) {
  if (!isFloat(keys.dtype()))
    return keys.integer(position);
  double key = keys.real(position);
  return std::isnan(key) ? -1 : key == 0 ? 0 : std::bit_cast<int64_t>(key);
}

Tensor keysOf(Tensor x) {
  if (!isFloat(x.dtype()))
    return convert(x, DType::I64);
  return where(isNaN(x), -1, where(equal(x, 0), 0, bitcast(convert(x, DType::F64), DType::I64)));
}

/// For each of `keys`, the value that `table` has for it, or `otherwise`, by binary search.
Tensor lookUp(const std::map<int64_t, int64_t> &table, Tensor keys, int64_t otherwise) {
  Tensor sorted = integerVector(llvm::to_vector(llvm::make_first_range(table)));
  Tensor values = integerVector(llvm::to_vector(llvm::make_second_range(table)));
  return generate(keys.shape(), [&](Index index) {
    Tensor key = keys.at(index), position = exactInteger(0);
    for (int64_t left = std::ssize(table); left > 1; left -= left / 2) {
      Tensor middle = position + left / 2;
      position = where(sorted.at(bind(middle)) <= key, middle, position);
    }
    Dim found = bind(position);
    return where(equal(sorted.at(found), key), values.at(found), otherwise);
  });
}

Tensor labelEncoder(const Node &node) {
  refuseStrings(node, {"classes_strings"});
  Tensor x = node[0];
  Array keys = encoderList(node, "keys");
  Tensor values = flatten(constant(encoderList(node, "values")));
  check(keys.count() > 0 && values.count() == keys.count(), "it has {0} keys and {1} values",
        keys.count(), values.count());
  check(keys.dtype() == x.dtype(), "its keys are {0}", keys.dtype());
  std::map<int64_t, int64_t> positions;
  // Of equal keys, the last counts since version 4.
  for (int64_t position : llvm::seq(keys.count()))
    if (node.opset >= 4 || !positions.contains(keyAt(keys, position)))
      positions[keyAt(keys, position)] = position;
  return gather(concat({values, flatten(encoderDefault(node, values.dtype()))}, 0),
                lookUp(positions, keysOf(x), keys.count()), 0);
}

/// Tenon has no maps, so the result stays a matrix, with a column for each label.
Tensor zipMap(const Node &node) {
  Tensor scores = featureRows(node);
  Dim labels = std::ssize(node.integers("classlabels_int64s")) +
               std::ssize(node.texts("classlabels_strings"));
  require(eq(scores.dim(1), labels), "it has {} labels, for {} scores", labels, scores.dim(1));
  return scores;
}

} // namespace

void addMlFeaturesRules(Rules &rules) {
  rules.add("ai.onnx.ml.ArrayFeatureExtractor", arrayFeatureExtractor);
  rules.add("ai.onnx.ml.Binarizer", binarizer);
  rules.add("ai.onnx.ml.FeatureVectorizer", featureVectorizer);
  rules.add("ai.onnx.ml.Imputer", imputer);
  rules.add("ai.onnx.ml.LabelEncoder", labelEncoder);
  rules.add("ai.onnx.ml.Normalizer", normalizer);
  rules.add("ai.onnx.ml.OneHotEncoder", oneHotEncoder);
  rules.add("ai.onnx.ml.Scaler", scaler);
  rules.add("ai.onnx.ml.ZipMap", zipMap);
}

} // namespace tenon::onnx
