#include "driver/Options.h"

#include "driver/Outputs.h"
#include "driver/Resumption.h"

namespace tenon {

static void checkExport(const PassOptions &passes) {
  if (!passes.carries.empty())
    fail<UsageError>("--carry needs Tenon's runtime; an export takes and returns plain tensors");
  if (passes.cacheType != CacheType::Same)
    fail<UsageError>("--kv-cache needs Tenon's runtime; an export takes and returns plain tensors");
  if (passes.weightBits != WeightBits::All)
    fail<UsageError>("--quantize-weights is for Tenon's kernels; an export keeps its weights");
  if (passes.precision != Precision::Full)
    fail<UsageError>("--precision is for Tenon's kernels; an export keeps its types");
}

void checkOptions(const CompileOptions &options) {
  for (const std::string &name : options.disabled)
    if (!llvm::is_contained(allOptimizations(), name))
      fail<UsageError>("--disable: there is no optimisation '{0}'; there are {1}", name,
                       bracketed(allOptimizations()));
  if (options.passes.precision == Precision::Full && options.passes.weightBits == WeightBits::All &&
      !options.passes.keptInF32.empty())
    fail<UsageError>("--keep-f32 exempts nodes from --precision 16 or --quantize-weights, and "
                     "neither was given");
  if (outputKindNamed(options.emit).form == OutputKind::Export)
    checkExport(options.passes);
  if (options.exporting.usesDynamicOps && options.emit != "stablehlo")
    fail<UsageError>(
        "--dynamic-ops chooses among the ops of StableHLO, so it needs --emit stablehlo");
  if (!options.compileFrom.empty())
    checkResumption(options);
}

} // namespace tenon
