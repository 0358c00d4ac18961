/// The way from a model file to an artifact.

#include "driver/Pipeline.h"

#include "core/ir/Blame.h"
#include "core/ir/Ops.h"
#include "cpu/passes/ChooseInt16.h"
#include "cpu/passes/Passes.h"
#include "driver/Backend.h"
#include "driver/Convention.h"
#include "driver/Snapshot.h"
#include "driver/Summary.h"
#include "linalg/Export.h"
#include "linalg/Upstream.h"
#include "transforms/LastLogits.h"
#include "transforms/Passes.h"
#include "transforms/State.h"

#include "mlir/IR/Verifier.h"

#include <deque>

namespace tenon {

static void skip(mlir::func::FuncOp) {}

ArrayRef<Pass> allPasses() {
  static constexpr Pass passes[] = {
      {"apply-requirements", applyRequirements, Product::Core},
      {"simplify-ops", simplifyOps, Product::Core, skip},
      {"append-in-place", appendInPlace, Product::Kernels, skip},
      {"fold-pads", foldPads, Product::Kernels, skip},
      {"integer-products", makeIntegerProducts, Product::Kernels, skip},
      {"fold-scales", foldScales, Product::Kernels, skip},
      {"expand-quantization", expandQuantization, Product::Kernels},
      {"move-scales", moveScales, Product::Kernels, skip},
      {"lower-byte-products", cpu::lowerByteProducts, Product::Kernels, skip},
      {"precompute-weights", precomputeConstants, Product::Kernels, skip},
      {"merge-projections", mergeProjections, Product::Kernels, skip},
      {"tie-tables", tieTables, Product::Kernels, skip},
      {"quantize-weights", quantizeWeights, Product::Kernels},
      {"narrow-weights", narrowWeights, Product::Kernels, skip},
      {"lower-contractions", cpu::lowerContractions, Product::Kernels},
      {"sink-views", sinkViews, Product::Kernels, skip},
      {"precompute-constants", precomputeConstants, Product::Kernels, skip},
      {"split-reductions", cpu::splitReductions, Product::Kernels, skip},
      {"fuse", cpu::fuse, Product::Kernels, cpu::fuseViews},
      {"shape-loops", cpu::shapeLoops, Product::Kernels, skip},
      {"tabulate", cpu::tabulate, Product::Kernels, skip},
      {"group-rows", cpu::groupRows, Product::Kernels, skip},
      {"winograd", cpu::chooseWinograd, Product::Kernels, skip},
      {"choose-int16", cpu::chooseInt16, Product::Kernels},
      {"insert-copies", cpu::insertCopies, Product::Kernels},
  };
  return passes;
}

std::vector<StringRef> allOptimizations() {
  std::vector<StringRef> names;
  for (const Pass &pass : allPasses())
    if (pass.runDisabled)
      names.push_back(pass.name);
  names.push_back(shareMemory);
  names.push_back(optimizeCode);
  return names;
}

static std::optional<std::string> faultIn(mlir::func::FuncOp function) {
  std::string problem;
  mlir::ScopedDiagnosticHandler handler(function.getContext(), [&](mlir::Diagnostic &diagnostic) {
    if (problem.empty())
      problem = format("{0}: {1}", describe(diagnostic.getLocation()), diagnostic.str());
  });
  bool isValid = succeeded(mlir::verify(function)) && succeeded(verifySymbols(function));
  return isValid ? std::nullopt : std::optional(problem);
}

namespace {

/// How many passes a module has been through at the end of `phase`.
size_t passesIn(StringRef phase, StringRef option) {
  ArrayRef<Pass> passes = allPasses();
  std::vector<std::pair<StringRef, size_t>> phases = {{"import", 0}};
  for (auto [position, pass] : llvm::enumerate(passes)) {
    phases.emplace_back(pass.name, position + 1);
    if (&pass == &passes.back() || passes[position + 1].leadsTo != pass.leadsTo)
      phases.emplace_back(pass.leadsTo == Product::Core ? "core" : "kernels", position + 1);
  }
  for (auto [name, count] : phases)
    if (name == phase)
      return count;
  fail<UsageError>("{0}: there is no phase '{1}'; the phases are {2}", option, phase,
                   bracketed(llvm::make_first_range(phases)));
}

std::vector<cpu::Target> targetsOf(const CompileOptions &options) {
  std::vector<cpu::Target> targets = cpu::parseTargets(options.target);
  if (targets.size() > 1 && llvm::is_contained({Product::LLVM, Product::Assembly}, options.product))
    fail<UsageError>("--emit shows the code of one target, and '{0}' is several", options.target);
  return targets;
}

void applyDecoderOptions(ArrayRef<mlir::func::FuncOp> functions, const CompileOptions &options) {
  if (options.lastLogits)
    keepLastLogits(functions);
  markCarried(functions, options.carries);
}

void checkKeptInF32(ArrayRef<CompiledEntry> entries, const CompileOptions &options) {
  for (const std::string &pattern : options.keptInF32)
    if (llvm::none_of(entries,
                      [&](auto &entry) { return cpu::namesProduct(entry.function, pattern); }))
      fail<UsageError>("--keep-f32: no product or convolution has '{0}' in its name", pattern);
}

class Compilation {
public:
  Compilation(const CompileOptions &options, StringRef outputPath, Reporter &reporter)
      : options(options), outputPath(outputPath), reporter(reporter) {
    for (const std::string &name : options.disabled)
      if (!llvm::is_contained(allOptimizations(), name))
        fail<UsageError>("--disable: there is no optimisation '{0}'; there are {1}", name,
                         bracketed(allOptimizations()));
    if (options.product == Product::Linalg && !options.carries.empty())
      fail<UsageError>("--carry needs Tenon's runtime; an export takes and returns plain tensors");
    if (options.product == Product::Linalg && options.weightBits != WeightBits::All)
      fail<UsageError>("--quantize-weights is for Tenon's kernels; an export keeps its weights");
    if (!options.compileFrom.empty() && (!options.carries.empty() || options.lastLogits))
      fail<UsageError>("--carry and --last-logits apply at the import, which --compile-from skips; "
                       "give them with --compile-to");
    if (!options.compileFrom.empty() &&
        !(options.importing.shapes.empty() && options.importing.assumptions.empty() &&
          options.importing.outputs.empty() && options.reading.function.empty()))
      fail<UsageError>("--shape, --assume, --outputs and --function apply at the import, which "
                       "--compile-from skips; give them with --compile-to");
    if (!options.compileFrom.empty())
      passesDone = passesIn(options.compileFrom, "--compile-from");
    if (options.weightBits != WeightBits::All && passesDone >= passesIn("quantize-weights", ""))
      fail<UsageError>("--quantize-weights applies before the phase '{0}' ends; give it with "
                       "--compile-to",
                       options.compileFrom);
    if (options.precision == Precision::Full && !options.keptInF32.empty())
      fail<UsageError>("--keep-f32 exempts nodes from --precision 16, which was not given");
    if (options.precision != Precision::Full && options.product == Product::Linalg)
      fail<UsageError>("--precision is for Tenon's kernels; an export keeps its types");
    if (options.precision != Precision::Full && passesDone >= passesIn("choose-int16", ""))
      fail<UsageError>("--precision applies before the phase '{0}' ends; give it with --compile-to",
                       options.compileFrom);
    if (!options.compileTo.empty())
      passesWanted = passesIn(options.compileTo, "--compile-to");
    else if (options.product == Product::Core || options.product == Product::Linalg)
      passesWanted = passesIn("core", "--emit");
    if (passesWanted < passesDone)
      fail<UsageError>("the phase '{0}' is past what was asked for", options.compileFrom);
  }

  /// Returns false if the product has been written already.
  bool import(StringRef path, mlir::MLIRContext &context) {
    begin("read");
    source = readSource(path, options.reading, context);
    if (options.product == Product::Source) {
      writeText(outputPath, **source.module);
      return false;
    }

    Census census = takeCensus(source);
    summary.addCensus(census);
    if (options.product == Product::Summary && !census.unsupported.empty()) {
      writeText(outputPath, summary.str());
      return false;
    }

    sourceName = modelOf(source).getName();
    begin("import");
    imported = importSource(source, options.importing, reporter);
    noteConvention(source, census, /*carriesState=*/!options.carries.empty(), *imported);
    return true;
  }

  void fromSource(StringRef path, mlir::MLIRContext &context) {
    if (!import(path, context))
      return;
    applyDecoderOptions(functionOf(*imported), options);
    fromCore(*imported);
  }

  CompiledEntry entry() { return {options.entryName, functionOf(*imported), &summary}; }

  void fromSnapshot(StringRef path, mlir::MLIRContext &context) {
    begin("read");
    Snapshot snapshot = readSnapshot(path, options.reading, context);
    if (passesIn(snapshot.phase, path) != passesDone)
      fail<UsageError>("--compile-from: {0} has been through '{1}', not '{2}'", path,
                       snapshot.phase, options.compileFrom);
    if (std::optional<std::string> fault = faultIn(functionOf(*snapshot.module)))
      fail("{0}: {1}", path, *fault);
    summary = Summary(snapshot.summary);
    fromCore(*snapshot.module);
  }

  void runPasses(mlir::func::FuncOp function) {
    auto module = function->getParentOfType<mlir::ModuleOp>();
    if (options.weightBits != WeightBits::All)
      function->setAttr(weightBitsAttribute, mlir::Builder(module).getI64IntegerAttr(
                                                 llvm::to_underlying(options.weightBits)));
    if (options.precision == Precision::Sixteen)
      function->setAttr(cpu::keptInF32Attribute,
                        mlir::Builder(module).getStrArrayAttr(SmallVector<StringRef>(
                            options.keptInF32.begin(), options.keptInF32.end())));
    verify(function);
    dump(module);
    while (passesDone < passesWanted) {
      runPass(allPasses()[passesDone++], function);
      if (passesDone == passesIn("core", ""))
        summary.addCore(function);
      dump(module);
    }
  }

  void fromCore(mlir::ModuleOp module) {
    mlir::func::FuncOp function = functionOf(module);
    std::vector<cpu::Target> targets = targetsOf(options);
    runPasses(function);
    if (!options.compileTo.empty()) {
      writeSnapshot(module, lastPhase(), summary.str(), outputPath,
                    /*withWeights=*/outputPath != "-");
    } else if (options.product == Product::Linalg) {
      exportLinalg(function);
    } else if (options.product <= Product::Kernels) {
      writeText(outputPath, *module);
    } else {
      CompiledEntry only{options.entryName, function, &summary};
      checkKeptInF32(only, options);
      generateCode(only, targets, options, outputPath, reporter);
    }
  }

private:
  static mlir::func::FuncOp functionOf(mlir::ModuleOp module) {
    return *module.getOps<mlir::func::FuncOp>().begin();
  }

  bool isEnabled(StringRef name) const { return !llvm::is_contained(options.disabled, name); }

  StringRef lastPhase() const {
    return passesDone == 0 ? llvm::StringLiteral("import") : allPasses()[passesDone - 1].name;
  }

  void begin(StringRef phase) {
    blameNothing();
    reporter.progress(phase);
  }

  void verify(mlir::func::FuncOp function) const {
    if (std::optional<std::string> fault = faultIn(function))
      fail<InternalError>("invalid IR after {0}: {1}", lastPhase(), *fault);
  }

  void dump(mlir::ModuleOp module) {
    if (options.dumpDirectory.empty())
      return;
    if (std::error_code cause = llvm::sys::fs::create_directories(options.dumpDirectory))
      fail("cannot make the folder '{0}': {1}", options.dumpDirectory, cause.message());
    begin("dump");
    writeSnapshot(
        module, lastPhase(), summary.str(),
        tenon::format("{0}/{1,0+2}-{2}.mlir", options.dumpDirectory, passesDone, lastPhase()),
        /*withWeights=*/false);
  }

  void runPass(const Pass &pass, mlir::func::FuncOp function) {
    begin(pass.name);
    if (isEnabled(pass.name)) {
      if (beforePass)
        beforePass(function, pass.name);
      pass.run(function);
    } else {
      pass.runDisabled(function);
    }
    if (options.verifyEach)
      verify(function);
  }

  void exportLinalg(mlir::func::FuncOp function) {
    begin("export");
    function.setName(sourceName);
    auto exported = linalg::exportFunction(function, options.exporting, reporter);
    begin("write");
    linalg::writeModule(*exported, options.exporting.isBytecode, outputPath);
  }

  const CompileOptions &options;
  StringRef outputPath;
  Reporter &reporter;
  Source source;
  mlir::OwningOpRef<mlir::ModuleOp> imported;
  Summary summary;
  std::string sourceName = "main";
  size_t passesDone = 0;
  size_t passesWanted = allPasses().size();
};

} // namespace

void compileModel(StringRef path, const CompileOptions &options, StringRef outputPath,
                  Reporter &reporter) {
  mlir::MLIRContext context(mlir::MLIRContext::Threading::DISABLED);
  Compilation compilation(options, outputPath, reporter);
  if (options.compileFrom.empty())
    compilation.fromSource(path, context);
  else
    compilation.fromSnapshot(path, context);
}

void compileEntries(ArrayRef<EntryModel> models, StringRef outputPath, Reporter &reporter) {
  const CompileOptions &options = models.front().options;
  if (models.size() == 1)
    return compileModel(models.front().path, options, outputPath, reporter);
  if (options.product <= Product::Summary || !options.compileFrom.empty() ||
      !options.compileTo.empty() || !options.dumpDirectory.empty())
    fail<UsageError>("several models can only be compiled all the way; give one to see a stage");
  std::vector<cpu::Target> targets = targetsOf(options);

  // A context has one set of names for the weights of MLIR files.
  std::deque<mlir::MLIRContext> contexts;
  std::deque<Compilation> compilations;
  SmallVector<CompiledEntry> entries;
  for (const auto &[path, own] : models) {
    if (llvm::any_of(entries, [&](auto &entry) { return entry.name == own.entryName; }))
      fail<UsageError>("two entry points have the name '{0}'", own.entryName);
    Compilation &compilation = compilations.emplace_back(own, outputPath, reporter);
    try {
      compilation.import(path, contexts.emplace_back(mlir::MLIRContext::Threading::DISABLED));
    } catch (const UsageError &error) {
      fail<UsageError>("entry point '{0}': {1}", own.entryName, error.what());
    } catch (const Error &error) {
      fail("entry point '{0}': {1}", own.entryName, error.what());
    }
    entries.push_back(compilation.entry());
  }
  applyDecoderOptions(llvm::map_to_vector(entries, std::mem_fn(&CompiledEntry::function)), options);
  for (auto [compilation, entry] : llvm::zip_equal(compilations, entries))
    compilation.runPasses(entry.function);
  checkKeptInF32(entries, options);
  generateCode(entries, targets, options, outputPath, reporter);
}

void compileCore(mlir::ModuleOp module, const CompileOptions &options, StringRef outputPath,
                 Reporter &reporter) {
  Compilation(options, outputPath, reporter).fromCore(module);
}

} // namespace tenon
