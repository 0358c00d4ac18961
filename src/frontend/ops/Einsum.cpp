#include "frontend/ops/Products.h"
#include "frontend/ops/Reductions.h"
#include "frontend/ops/Shapes.h"

#include "llvm/ADT/StringExtras.h"

#include <map>

namespace tenon {
namespace {

/// A letter, or -1, -2 and so on for the axes under an ellipsis, from the last.
using Labels = SmallVector<int64_t, 8>;

struct Labelled {
  Tensor tensor;
  Labels labels;

  int64_t axisOf(int64_t label) const { return llvm::find(labels, label) - labels.begin(); }
  bool has(int64_t label) const { return llvm::is_contained(labels, label); }
  Dims dims(ArrayRef<int64_t> wanted) const {
    return llvm::map_to_vector<4>(wanted, [&](int64_t label) { return tensor.dim(axisOf(label)); });
  }
  Tensor arranged(ArrayRef<int64_t> order) const {
    return transpose(tensor,
                     llvm::map_to_vector(order, [&](int64_t label) { return axisOf(label); }));
  }
};

Labels parse(StringRef term, int64_t ellipsisRank) {
  check(term.count("...") <= 1, "the term '{0}' has two ellipses", term);
  Labels labels;
  for (StringRef rest = term; !rest.empty();) {
    if (rest.consume_front("...")) {
      llvm::append_range(labels, axisRange(-ellipsisRank, 0));
      continue;
    }
    check(llvm::isAlpha(rest.front()), "the term '{0}' must have only letters and '...'", term);
    labels.push_back(rest.front());
    rest = rest.drop_front();
  }
  return labels;
}

Labels concatenated(Labels labels, ArrayRef<int64_t> second, ArrayRef<int64_t> third) {
  llvm::append_range(labels, second);
  llvm::append_range(labels, third);
  return labels;
}

/// Takes the diagonal where a label repeats.
Labelled withoutRepeats(const Labelled &x) {
  Labelled result;
  for (auto [axis, label] : llvm::enumerate(x.labels)) {
    if (!result.has(label))
      result.labels.push_back(label);
    require(eq(x.tensor.dim(axis), x.tensor.dim(x.axisOf(label))),
            "the axes of {} that share a letter differ in size", x.tensor.shape());
  }
  if (result.labels == x.labels)
    return x;
  result.tensor = generate(x.dims(result.labels), [&](Index index) {
    return x.tensor.at(
        llvm::map_to_vector(x.labels, [&](int64_t label) { return index[result.axisOf(label)]; }));
  });
  return result;
}

/// Sums over the labels that are not `kept`.
Labelled summed(const Labelled &x, ArrayRef<int64_t> kept) {
  Labelled result;
  Axes axes;
  for (auto [axis, label] : llvm::enumerate(x.labels)) {
    if (llvm::is_contained(kept, label))
      result.labels.push_back(label);
    else
      axes.push_back(axis);
  }
  result.tensor = axes.empty() ? x.tensor : squeeze(sum(x.tensor, axes), axes);
  return result;
}

Labelled contract(Labelled a, Labelled b, const Labels &kept) {
  a = summed(a, concatenated(kept, b.labels, {}));
  b = summed(b, concatenated(kept, a.labels, {}));
  Labels batch;
  Labels inner;
  Labels rows;
  Labels columns;
  for (int64_t label : a.labels)
    (!b.has(label) ? rows : llvm::is_contained(kept, label) ? batch : inner).push_back(label);
  llvm::copy_if(b.labels, std::back_inserter(columns),
                [&](int64_t label) { return !a.has(label); });

  Dims depth = broadcastShapes(a.dims(inner), b.dims(inner));
  Tensor left = broadcastTo(a.arranged(concatenated(batch, rows, inner)),
                            joined(a.dims(batch), a.dims(rows), depth));
  Tensor right = broadcastTo(b.arranged(concatenated(batch, inner, columns)),
                             joined(b.dims(batch), depth, b.dims(columns)));
  left = reshape(left, joined(a.dims(batch), {product(a.dims(rows)), product(depth)}));
  right = reshape(right, joined(b.dims(batch), {product(depth), product(b.dims(columns))}));
  Tensor result = inner.empty() ? left * right : matmul(left, right);
  Dims shape = result.shape();
  return {reshape(result, joined(ArrayRef(shape).drop_back(2), a.dims(rows), b.dims(columns))),
          concatenated(batch, rows, columns)};
}

} // namespace

Tensor einsum(StringRef equation, ArrayRef<Tensor> operands) {
  std::string text = equation.str();
  llvm::erase(text, ' ');
  auto [sources, target] = StringRef(text).split("->");
  SmallVector<StringRef> terms;
  sources.split(terms, ',');
  check(terms.size() == operands.size(), "the equation '{0}' has {1} terms for {2} operands",
        equation, terms.size(), operands.size());

  SmallVector<Labelled> factors;
  std::map<int64_t, int64_t> uses;
  int64_t ellipsisRank = 0;
  for (auto [term, operand] : llvm::zip(terms, operands)) {
    int64_t spare = std::max<int64_t>(operand.rank() - std::ssize(parse(term, 0)), 0);
    Labels labels = parse(term, spare);
    check(std::ssize(labels) == operand.rank(), "the term '{0}' does not fit {1}", term, operand);
    ellipsisRank = std::max(ellipsisRank, spare);
    for (int64_t label : labels)
      ++uses[label];
    factors.push_back(withoutRepeats({operand, labels}));
  }

  Labels output = parse(target, ellipsisRank);
  if (!StringRef(text).contains("->"))
    for (auto [label, count] : uses)
      if (label < 0 || count == 1)
        output.push_back(label);
  for (int64_t label : output)
    check(uses.contains(label) && llvm::count(output, label) == 1,
          "the result of '{0}' has a letter twice, or one that no operand has", equation);

  Labelled result = factors.front();
  for (size_t next = 1; next < factors.size(); ++next) {
    Labels kept = output;
    for (const Labelled &later : ArrayRef(factors).drop_front(next + 1))
      llvm::append_range(kept, later.labels);
    result = contract(result, factors[next], kept);
  }
  return summed(result, output).arranged(output);
}

} // namespace tenon
