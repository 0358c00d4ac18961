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

/// These two change what the import makes, and only an export can take that.
static void checkImportForExport(const CompileOptions &options) {
  StringRef weights = options.exporting.externalWeights;
  if (weights.empty() && options.reading.keptOps.empty())
    return;
  StringRef flag = weights.empty() ? "--keep-op" : "--external-weights";
  if (outputKindNamed(options.emit).form != OutputKind::Export || !options.compileTo.empty())
    fail<UsageError>("{0} is for an export, such as --emit linalg", flag);
  if (!options.compileFrom.empty())
    fail<UsageError>("{0} applies at the import, which --compile-from skips", flag);
  if (!weights.empty() && !weights.ends_with(".safetensors"))
    fail<UsageError>(
        "--external-weights: IREE tells a file's format by its name, so '{0}' must end "
        "in .safetensors",
        weights);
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
  checkImportForExport(options);
  if (!options.compileFrom.empty())
    checkResumption(options);
}

} // namespace tenon
