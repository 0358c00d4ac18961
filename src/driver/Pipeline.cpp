/// The way from a model file to an artifact.

#include "driver/Pipeline.h"

#include "artifact/OutputFile.h"
#include "core/ir/Ops.h"
#include "cpu/MachineCode.h"
#include "cpu/passes/Passes.h"
#include "cpu/program/Entry.h"
#include "driver/Summary.h"
#include "transforms/Passes.h"

#include "mlir/IR/Verifier.h"

namespace tenon {

ArrayRef<Pass> allPasses() {
  static constexpr Pass passes[] = {
      {"apply-requirements", applyRequirements, Product::Core},
      {"simplify-ops", simplifyOps, Product::Core},
      {"precompute-weights", precomputeConstants, Product::Kernels},
      {"lower-contractions", cpu::lowerContractions, Product::Kernels},
      {"sink-views", sinkViews, Product::Kernels},
      {"precompute-constants", precomputeConstants, Product::Kernels},
      {"fuse", cpu::fuse, Product::Kernels},
      {"shape-loops", cpu::shapeLoops, Product::Kernels},
      {"insert-copies", cpu::insertCopies, Product::Kernels},
  };
  return passes;
}

void verifyFunction(mlir::func::FuncOp function, StringRef after) {
  std::string problem;
  mlir::ScopedDiagnosticHandler handler(function.getContext(), [&](mlir::Diagnostic &diagnostic) {
    if (problem.empty())
      problem = format("{0}: {1}", describe(diagnostic.getLocation()), diagnostic.str());
  });
  if (failed(mlir::verify(function)) || failed(verifySymbols(function)))
    fail<InternalError>("invalid IR after {0}: {1}", after, problem);
}

namespace {

template <typename Printable> void writeText(StringRef path, const Printable &text) {
  std::string bytes;
  llvm::raw_string_ostream(bytes) << text << '\n';
  OutputFile file(path);
  file.write(bytes);
  file.finish();
}

void runPasses(mlir::func::FuncOp function, Product product, const CompileOptions &options,
               Reporter &reporter) {
  for (const Pass &pass : allPasses()) {
    if (pass.leadsTo != product)
      continue;
    reporter.progress(pass.name);
    pass.run(function);
    if (options.verifyEach)
      verifyFunction(function, pass.name);
  }
}

void compile(mlir::ModuleOp module, Summary summary, const CompileOptions &options,
             StringRef outputPath, Reporter &reporter) {
  cpu::Target target = cpu::Target::named(options.target);
  mlir::func::FuncOp function = *module.getOps<mlir::func::FuncOp>().begin();
  verifyFunction(function, "import");

  runPasses(function, Product::Core, options, reporter);
  if (options.product == Product::Core)
    return writeText(outputPath, *module);
  summary.addCore(function);

  runPasses(function, Product::Kernels, options, reporter);
  if (options.product == Product::Kernels)
    return writeText(outputPath, *module);

  reporter.progress("emit-kernels");
  Artifact artifact{inputsOf(function), outputsOf(function), target.triple, target.level,
                    target.features};
  llvm::LLVMContext context;
  std::unique_ptr<llvm::Module> code = cpu::startModule(context, target);
  Dim arenaBytes = cpu::emitProgram(function, target, *code, artifact);
  storeInitialState(function, artifact);
  summary.addProgram(function, artifact, arenaBytes);
  artifact.summary = summary.str();
  if (options.product == Product::Summary)
    return writeText(outputPath, artifact.summary);

  reporter.progress("generate-code");
  cpu::optimize(*code, target);
  if (options.product == Product::LLVM)
    return writeText(outputPath, *code);
  if (options.product == Product::Assembly)
    return writeText(outputPath, cpu::printAssembly(*code, target));
  artifact.object = cpu::buildSharedObject(*code, target);
  writeArtifact(artifact, outputPath, reporter);
}

} // namespace

void compileModel(StringRef path, const CompileOptions &options, StringRef outputPath,
                  Reporter &reporter) {
  mlir::MLIRContext context(mlir::MLIRContext::Threading::DISABLED);
  reporter.progress("read");
  Source source = readSource(path, options.reading, context);
  if (options.product == Product::Source)
    return writeText(outputPath, **source.module);

  Census census = takeCensus(source);
  Summary summary;
  summary.addCensus(census);
  summary.addCall(*source.module);
  if (options.product == Product::Summary && !census.unsupported.empty())
    return writeText(outputPath, summary.str());

  mlir::OwningOpRef<mlir::ModuleOp> module = importSource(source, options.importing, reporter);
  compile(*module, std::move(summary), options, outputPath, reporter);
}

void compileCore(mlir::ModuleOp module, const CompileOptions &options, StringRef outputPath,
                 Reporter &reporter) {
  compile(module, Summary(), options, outputPath, reporter);
}

} // namespace tenon
