/// Random programs whose results can be compared closely.

#pragma once

#include "Program.h"
#include "Random.h"

namespace tenon::test {

/// A tensor of a random program, with bounds on its floats. They make the tolerance, and keep
/// inexact values from functions that jump, such as comparisons.
struct Bounded {
  Tensor tensor;
  double magnitude = 0;
  /// How far two correct implementations may differ. At 0, they give the same numbers.
  double error = 0;

  const Tensor *operator->() const { return &tensor; }
  /// For a tensor made of copies of these elements.
  Bounded moved(Tensor copies) const { return {copies, magnitude, error}; }
};

/// A unit in the last place of 1, or 0 for integers.
double epsilonOf(DType dtype);
/// A result whose operands brought `error`, and that adds `roundings` units in the last place.
Bounded rounded(Tensor tensor, double magnitude, double error, double roundings = 1);
/// For a tensor made of elements of `a` and `b`.
Bounded mixed(Tensor tensor, Bounded a, Bounded b);
/// The mean of up to `count` values like `term`, from their `sum` in any order.
Bounded meanOf(Tensor sum, Bounded term, int64_t count);

/// Floats lie between `-magnitude` and `magnitude`.
Array randomArray(Random &random, DType dtype, ArrayRef<int64_t> shape, double magnitude = 2);

/// The sizes of the input symbols in one run.
using Sample = DenseMap<Dim, int64_t>;

/// What a step has to work with. Every step must be valid for all the samples.
class Graph {
public:
  /// Thrown where the program needs one more input. Building then starts again.
  struct MissingInput {};

  /// Adds to `inputs` what it misses.
  Graph(int64_t seed, std::vector<Input> &inputs, ArrayRef<Tensor> arguments);

  /// Takes one step, of a random kind.
  void step();

  Random random;
  std::vector<Sample> samples;
  /// The values in scope, oldest first.
  std::vector<Bounded> values;
  /// How many regions are open.
  int depth = 0;

  /// Clamps a value that has grown large, and drops one that is too inexact to test anything.
  void add(Bounded value);

  struct Wish {
    int64_t minimumRank = 0;
    bool isFloat = false;
    bool isExact = false;
    int64_t largestCount = elementLimit;
  };
  /// Mostly a recent value, and else a new input.
  Bounded pick(Wish wish);
  Bounded input(DType dtype, ArrayRef<Dim> shape);
  /// An earlier value, an input or a constant, of just this type.
  Bounded operand(DType dtype, ArrayRef<Dim> shape, bool isExact = false);
  /// An operand that broadcasts with `x`, perhaps in a way that only the run decides.
  Bounded partner(Bounded x, DType dtype, bool isExact = false);

  DType anyDType();
  DType floatDType();
  /// An input symbol or a constant.
  Dim anyDim();
  Dims anyShape(int64_t rank, int64_t largestCount);
  int64_t anyAxis(Bounded x) { return random.below(x->rank()); }

  /// Estimates of the size of `dim` over all runs.
  int64_t largest(Dim dim) const;
  bool isAtLeast(Dim dim, int64_t size) const;
  bool fits(ArrayRef<Dim> shape, int64_t limit = elementLimit) const;
  /// Notes how large a symbol that the program defines can be.
  void limit(Dim dim, int64_t size);

  /// Enough for several threads, and quick to interpret.
  static constexpr int64_t elementLimit = 120000;
  /// The interpreter takes a microsecond for each step of a scalar body.
  static constexpr int64_t scalarLimit = 12000;

private:
  Tensor nextInput(DType dtype, const Dims &shape);
  bool dependsOnInputs(Dim dim) const;
  int64_t sizeIn(const Sample &sample, Dim dim, bool atLimits = true) const;
  Dim newSymbol(function_ref<int64_t(const Sample &)> size);
  bool alwaysBroadcasts(ArrayRef<Dim> a, ArrayRef<Dim> b) const;

  std::vector<Input> &inputs;
  Tensors arguments;
  size_t inputsUsed = 0;
  DenseMap<Dim, int64_t> limits;
};

struct Step {
  void (*take)(Graph &);
  int64_t weight;
};

extern const std::vector<Step> pointwiseSteps, viewSteps, reductionSteps, contractionSteps,
    bodySteps, controlSteps;

} // namespace tenon::test
