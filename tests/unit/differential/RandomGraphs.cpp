// Compiled code against the interpreter, on random programs at several shapes.

#include "Compiled.h"
#include "Graph.h"

#include <sys/wait.h>
#include <unistd.h>

namespace tenon::test {
namespace {

/// Each step has a seed of its own, so that a failing program can lose steps and keep the rest.
struct Recipe {
  int64_t seed;
  std::vector<int64_t> steps;

  static Recipe of(int64_t seed) {
    Random random(~seed);
    Recipe recipe{seed, std::vector<int64_t>(random.between(2, 14))};
    llvm::for_each(recipe.steps, [&](int64_t &step) { step = random.bits(); });
    return recipe;
  }
};

class RandomProgram {
public:
  explicit RandomProgram(const Recipe &recipe) : seed(recipe.seed) {
    while (!program) {
      try {
        program.emplace(std::vector(inputs),
                        [&](auto arguments) { return build(recipe, arguments); });
      } catch (const Graph::MissingInput &) {
        continue;
      }
    }
  }

  std::string text() const { return program->text(); }

  /// The first disagreement, or nothing.
  std::string compare() const {
    std::vector<Compiled> compiled;
    for (const std::string &target : runnableTargets())
      compiled.emplace_back(*program, target);
    Random random(seed);
    for (const Sample &sample : samples) {
      std::vector<Array> arrays = arraysFor(sample, random);
      Outcome wanted = outcomeOf([&] { return program->run(arrays); });
      for (auto [target, code] : llvm::zip_equal(runnableTargets(), compiled))
        if (std::string fault = compare(outcomeOf([&] { return code.run(arrays); }), wanted);
            !fault.empty())
          return tenon::format("on {0} with {1}: {2}", target, describe(sample), fault);
    }
    return "";
  }

private:
  struct Outcome {
    std::vector<Array> outputs;
    std::string refusal;
  };

  /// The outputs are the values that nothing uses, and a few of the rest.
  Tensors build(const Recipe &recipe, ArrayRef<Tensor> arguments) {
    Graph graph(seed, inputs, arguments);
    for (int64_t step : recipe.steps) {
      graph.random = Random(step);
      graph.step();
    }
    graph.pick({});
    Tensors outputs;
    tolerances.clear();
    for (const Bounded &value : graph.values)
      if (valueOf(value.tensor).use_empty() || &value == &graph.values.back() ||
          graph.random.oneIn(8)) {
        outputs.push_back(value.tensor);
        tolerances.push_back(value.error);
      }
    samples = graph.samples;
    return outputs;
  }

  std::vector<Array> arraysFor(const Sample &sample, Random &random) const {
    std::vector<Array> arrays;
    for (const Input &input : inputs) {
      Sizes shape;
      for (Dim dim : input.shape)
        shape.push_back(evaluate(dim, [&](Dim symbol) { return sample.at(symbol); }));
      arrays.push_back(randomArray(random, input.dtype, shape));
    }
    return arrays;
  }

  static Outcome outcomeOf(function_ref<std::vector<Array>()> run) {
    try {
      return {run()};
    } catch (const Error &error) {
      return {{}, error.what()};
    }
  }

  std::string compare(const Outcome &got, const Outcome &wanted) const {
    // Only `refuseOneSize` may fail a run. Of two such checks, either may come first.
    if (!got.refusal.empty() || !wanted.refusal.empty())
      return StringRef(got.refusal).contains("refused") &&
                     StringRef(wanted.refusal).contains("refused")
                 ? ""
                 : tenon::format("the error is '{0}', and the interpreter's is '{1}'", got.refusal,
                                 wanted.refusal);
    for (auto [position, a, b, tolerance] :
         llvm::enumerate(got.outputs, wanted.outputs, tolerances))
      if (std::string fault = firstDifference(a, b, [&](double) { return tolerance; });
          !fault.empty())
        return tenon::format("output {0}: {1}", position, fault);
    return "";
  }

  static std::string describe(const Sample &sample) {
    std::vector<std::string> sizes;
    for (auto [symbol, size] : sample)
      sizes.push_back(tenon::format("{0} = {1}", symbol, size));
    llvm::sort(sizes);
    return bracketed(sizes);
  }

  int64_t seed;
  std::vector<Input> inputs;
  std::vector<Sample> samples;
  std::vector<double> tolerances;
  std::optional<Program> program;
};

/// Returns the text that `work` gives in a child process, or how it died.
std::string inChild(function_ref<std::string()> work) {
  constexpr unsigned secondsAllowed = 120;
  int ends[2];
  check(pipe(ends) == 0, "cannot make a pipe");
  pid_t child = fork();
  check(child >= 0, "cannot start a process");
  if (child == 0) {
    alarm(secondsAllowed);
    std::string text;
    try {
      text = work();
    } catch (const std::exception &error) {
      text = tenon::format("thrown: {0}", error.what());
    }
    llvm::raw_fd_ostream(ends[1], /*shouldClose=*/true) << text;
    _exit(0);
  }
  close(ends[1]);
  std::string text;
  char buffer[4096];
  for (ssize_t count = 0; (count = read(ends[0], buffer, sizeof buffer)) > 0;)
    text.append(buffer, count);
  close(ends[0]);
  int status = 0;
  waitpid(child, &status, 0);
  return status == 0 ? text
                     : tenon::format("died: {0}", WIFSIGNALED(status) ? strsignal(WTERMSIG(status))
                                                                      : "it called exit");
}

std::string faultOf(const Recipe &recipe) {
  return inChild([&] { return RandomProgram(recipe).compare(); });
}

/// Drops each step without which the program still fails.
Recipe reduced(Recipe recipe) {
  for (size_t position = recipe.steps.size(); position-- > 0;) {
    Recipe shorter = recipe;
    shorter.steps.erase(shorter.steps.begin() + position);
    if (!faultOf(shorter).empty())
      recipe = shorter;
  }
  return recipe;
}

TEST(RandomGraphs, CompiledCodeAgreesWithTheInterpreter) {
  int failuresLeft = 10;
  for (int64_t seed : seeds(150)) {
    std::string fault = faultOf(Recipe::of(seed));
    if (fault.empty())
      continue;
    Recipe recipe = reduced(Recipe::of(seed));
    ADD_FAILURE() << "TENON_TEST_COUNT=1 TENON_TEST_SEED=" << seed << " " << fault
                  << "\nreduced: " << faultOf(recipe) << "\n"
                  << inChild([&] { return RandomProgram(recipe).text(); });
    if (--failuresLeft == 0)
      return;
  }
}

} // namespace
} // namespace tenon::test
