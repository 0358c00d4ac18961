/// The pipeline: every change to the IR between the import and the output.

#include "driver/Passes.h"

#include "core/builder/Builder.h"
#include "cpu/lowering/Passes.h"
#include "fusion/Passes.h"
#include "transforms/Passes.h"

namespace tenon {

static void skip(mlir::func::FuncOp) {}

ArrayRef<Pass> allPasses() {
  using enum Phase;
  static const Pass passes[] = {
      {"last-logits", Import, keepLastLogits},
      {"mark-carried", Import, markCarried},
      {"apply-requirements", Core, applyRequirements},
      {"simplify-ops", Core, simplifyOps, skip},
      {"narrow-caches", Kernels, narrowCaches},
      {"append-in-place", Kernels, appendInPlace, skip},
      {"fold-pads", Kernels, foldPads, skip},
      {"select-weights", Kernels, selectWeights, skip},
      {"integer-products", Kernels, makeIntegerProducts, skip},
      {"fold-scales", Kernels, foldScales, skip},
      {"raise-quantization", Kernels, raiseQuantization, skip},
      {"lower-byte-products", Kernels, cpu::lowerByteProducts, skip},
      {"expand-quantization", Kernels, expandQuantization},
      {"move-scales", Kernels, moveScales, skip},
      {"precompute-weights", Kernels, precomputeConstants, skip},
      {"merge-projections", Kernels, mergeProjections, skip},
      {"tie-tables", Kernels, tieTables, skip},
      {"quantize-weights", Kernels, quantizeWeights},
      {"narrow-weights", Kernels, narrowWeights, skip},
      {"split-windows", Kernels, cpu::splitWindows, skip},
      {"unfold-windows", Kernels, cpu::unfoldWindows, skip},
      {"lower-contractions", Kernels, cpu::lowerContractions},
      {"sink-views", Kernels, sinkViews, skip},
      {"precompute-constants", Kernels, precomputeConstants, skip},
      {"split-reductions", Kernels, splitReductions, skip},
      {"fuse", Kernels, fuse, fuseViews},
      {"shape-loops", Kernels, shapeLoops, skip},
      {"tabulate", Kernels, cpu::tabulate, skip},
      {"group-rows", Kernels, groupRows, skip},
      {"transpose-biases", Kernels, transposeBiases, skip},
      {"winograd", Kernels, cpu::chooseWinograd, skip},
      {"choose-int16", Kernels, cpu::chooseInt16},
      {"insert-copies", Kernels, insertCopies},
  };
  return passes;
}

void run(PassFunction pass, ArrayRef<mlir::func::FuncOp> entries, ArrayRef<PassContext> contexts) {
  if (auto *onAll = std::get_if<2>(&pass))
    return (*onAll)(entries, contexts.front());
  for (auto [function, context] : llvm::zip_equal(entries, contexts))
    if (auto *withContext = std::get_if<1>(&pass))
      (*withContext)(function, context);
    else
      std::get<0>(pass)(function);
}

PassContext contextOf(mlir::func::FuncOp function, const PassOptions &options, Reporter &reporter) {
  return {options, CostModel(Builder(function, nullptr).facts()), reporter};
}

size_t passesIn(Phase phase) {
  return llvm::count_if(allPasses(), [&](const Pass &pass) { return pass.phase <= phase; });
}

static StringRef nameOf(Phase phase) {
  return phase == Phase::Import ? "import" : phase == Phase::Core ? "core" : "kernels";
}

size_t passesIn(StringRef name, StringRef option) {
  std::vector<std::pair<StringRef, size_t>> stops;
  for (auto [position, pass] : llvm::enumerate(allPasses())) {
    // A snapshot is taken no earlier than the end of the import.
    if (pass.phase != Phase::Import)
      stops.emplace_back(pass.name, position + 1);
    if (position + 1 == passesIn(pass.phase))
      stops.emplace_back(nameOf(pass.phase), position + 1);
  }
  for (auto [stop, count] : stops)
    if (stop == name)
      return count;
  fail<UsageError>("{0}: there is no phase '{1}'; the phases are {2}", option, name,
                   bracketed(llvm::make_first_range(stops)));
}

std::vector<StringRef> allOptimizations() {
  std::vector<StringRef> names;
  for (const Pass &pass : allPasses())
    if (pass.runDisabled)
      names.push_back(pass.name);
  llvm::append_values(names, shareMemory, optimizeCode);
  return names;
}

} // namespace tenon
