/// The way from a model file to an artifact.

#include "driver/Pipeline.h"

#include "core/ir/Blame.h"
#include "core/ir/Ops.h"
#include "cpu/MachineCode.h"
#include "cpu/ObjectFile.h"
#include "cpu/passes/Passes.h"
#include "cpu/program/Entry.h"
#include "driver/PlantedFault.h"
#include "driver/Snapshot.h"
#include "driver/StatePorts.h"
#include "driver/Summary.h"
#include "linalg/Export.h"
#include "linalg/Upstream.h"
#include "support/OutputFile.h"
#include "transforms/LastLogits.h"
#include "transforms/Passes.h"
#include "transforms/State.h"

#include "mlir/IR/Verifier.h"

namespace tenon {

static void skip(mlir::func::FuncOp) {}

ArrayRef<Pass> allPasses() {
  static constexpr Pass passes[] = {
      {"apply-requirements", applyRequirements, Product::Core},
      {"simplify-ops", simplifyOps, Product::Core, skip},
      {"append-in-place", appendInPlace, Product::Kernels, skip},
      {"fold-pads", foldPads, Product::Kernels, skip},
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
      {"group-rows", cpu::groupRows, Product::Kernels, skip},
      {"winograd", cpu::chooseWinograd, Product::Kernels, skip},
      {"insert-copies", cpu::insertCopies, Product::Kernels},
  };
  return passes;
}

static constexpr llvm::StringLiteral optimizeCode = "optimize-code";

std::vector<StringRef> allOptimizations() {
  std::vector<StringRef> names;
  for (const Pass &pass : allPasses())
    if (pass.runDisabled)
      names.push_back(pass.name);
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

template <typename Printable> void writeText(StringRef path, const Printable &text) {
  std::string bytes;
  llvm::raw_string_ostream(bytes) << text << '\n';
  OutputFile file(path);
  file.write(bytes);
  file.finish();
}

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
    if (!options.compileFrom.empty())
      passesDone = passesIn(options.compileFrom, "--compile-from");
    if (!options.compileTo.empty())
      passesWanted = passesIn(options.compileTo, "--compile-to");
    else if (options.product == Product::Core || options.product == Product::Linalg)
      passesWanted = passesIn("core", "--emit");
    if (passesWanted < passesDone)
      fail<UsageError>("the phase '{0}' is past what was asked for", options.compileFrom);
  }

  void fromSource(StringRef path, mlir::MLIRContext &context) {
    begin("read");
    Source source = readSource(path, options.reading, context);
    if (options.product == Product::Source)
      return writeText(outputPath, **source.module);

    Census census = takeCensus(source);
    summary.addCensus(census);
    if (options.carries.empty())
      summary.addCall(*source.module);
    if (options.product == Product::Summary && !census.unsupported.empty())
      return writeText(outputPath, summary.str());

    sourceName = modelOf(source).getName();
    begin("import");
    mlir::OwningOpRef<mlir::ModuleOp> module = importSource(source, options.importing, reporter);
    if (options.lastLogits)
      keepLastLogits(functionOf(*module));
    markCarried(functionOf(*module), options.carries);
    fromCore(*module);
  }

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

  void fromCore(mlir::ModuleOp module) {
    mlir::func::FuncOp function = functionOf(module);
    std::vector<cpu::Target> targets = cpu::parseTargets(options.target);
    if (targets.size() > 1 &&
        llvm::is_contained({Product::LLVM, Product::Assembly}, options.product))
      fail<UsageError>("--emit shows the code of one target, and '{0}' is several", options.target);
    if (options.weightBits != WeightBits::All)
      function->setAttr(weightBitsAttribute, mlir::Builder(module).getI64IntegerAttr(
                                                 llvm::to_underlying(options.weightBits)));
    verify(function);
    dump(module);
    while (passesDone < passesWanted) {
      runPass(allPasses()[passesDone++], function);
      if (passesDone == passesIn("core", ""))
        summary.addCore(function);
      dump(module);
    }

    if (!options.compileTo.empty()) {
      if (outputPath != "-")
        writeSnapshotWeights(module, outputPath);
      writeSnapshot(module, lastPhase(), summary.str(), outputPath);
    } else if (options.product == Product::Linalg) {
      exportLinalg(function);
    } else if (options.product <= Product::Kernels) {
      writeText(outputPath, *module);
    } else {
      generateCode(function, targets);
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
        tenon::format("{0}/{1,0+2}-{2}.mlir", options.dumpDirectory, passesDone, lastPhase()));
  }

  void runPass(const Pass &pass, mlir::func::FuncOp function) {
    begin(pass.name);
    if (isEnabled(pass.name)) {
      plantFault(function, pass.name);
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

  void generateCode(mlir::func::FuncOp function, ArrayRef<cpu::Target> targets) {
    begin("emit-kernels");
    Artifact artifact{inputsOf(function), outputsOf(function)};
    cpu::WeightLayout weights(artifact);
    llvm::LLVMContext context;
    std::vector<cpu::Program> programs;
    Dim arenaBytes;
    for (const cpu::Target &target : targets) {
      programs.push_back(cpu::startProgram(context, target));
      arenaBytes = cpu::emitProgram(function, target, *programs.back().module, weights);
    }
    cpu::describeTargets(programs, artifact);
    storeInitialState(function, artifact);
    describeState(function, artifact.inputs, artifact.outputs);
    summary.addProgram(function, artifact, arenaBytes);
    artifact.summary = summary.str();
    if (options.product == Product::Summary)
      return writeText(outputPath, artifact.summary);

    begin(optimizeCode);
    if (isEnabled(optimizeCode))
      llvm::for_each(programs, cpu::optimize);
    if (options.product == Product::LLVM)
      return writeText(outputPath, *programs.front().module);
    begin("generate-code");
    if (options.product == Product::Assembly)
      return writeText(outputPath, cpu::printAssembly(programs.front()));
    if (options.product == Product::Object)
      return cpu::writeObjectFile(programs, artifact, outputPath, reporter);
    cpu::addSharedObjects(programs, artifact);
    writeArtifact(artifact, outputPath, reporter);
  }

  const CompileOptions &options;
  StringRef outputPath;
  Reporter &reporter;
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

void compileCore(mlir::ModuleOp module, const CompileOptions &options, StringRef outputPath,
                 Reporter &reporter) {
  Compilation(options, outputPath, reporter).fromCore(module);
}

} // namespace tenon
