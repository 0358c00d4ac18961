/// The way from kernels to machine code, for all the entry points and targets of one artifact.

#include "driver/Backend.h"

#include "core/ir/Blame.h"
#include "cpu/MachineCode.h"
#include "cpu/ObjectFile.h"
#include "cpu/program/Entry.h"
#include "cpu/program/MemoryPlan.h"
#include "driver/Convention.h"
#include "driver/StatePorts.h"

namespace tenon {

/// Whether several branches have weights, which may well be the same ones, packed again.
static bool hasWeightsInBranches(mlir::func::FuncOp function) {
  auto hasWeights = [](mlir::Region &branch) {
    return llvm::any_of(branch.getOps(), llvm::IsaPred<WeightOp, PrecomputeOp>);
  };
  return llvm::any_of(function.getOps<IfOp>(), [&](IfOp op) {
    return hasWeights(op.getThen()) &&
           (hasWeights(op.getOtherwise()) || !op.getOtherwise().getOps<IfOp>().empty());
  });
}

static Artifact emitEntries(ArrayRef<CompiledEntry> entries, std::vector<cpu::Program> &programs) {
  Artifact artifact;
  cpu::WeightLayout weights(artifact, /*comparesContents=*/entries.size() > 1 ||
                                          hasWeightsInBranches(entries.front().function));
  std::vector<EntryPoint> described;
  Dims arenaBytes;
  for (auto [position, entry] : llvm::enumerate(entries)) {
    arenaBytes.emplace_back();
    for (const auto &[target, module] : programs)
      arenaBytes.back() = cpu::emitProgram(entry.function, position, target, *module, weights);
    described.push_back({entry.name.str(), inputsOf(entry.function), outputsOf(entry.function)});
    describeState(entry.function, weights, described.back());
    described.back().convention = conventionOf(entry.function);
  }
  checkSharedState(described);
  cpu::describeTargets(programs, artifact);

  for (auto [entry, point, bytes] : llvm::zip_equal(entries, described, arenaBytes)) {
    entry.summary->addPorts(point, described);
    entry.summary->addProgram(entry.function, programs.back().target, artifact, bytes);
    point.summary = entry.summary->str();
  }
  artifact.name = described.front().name;
  artifact.inputs = described.front().inputs;
  artifact.outputs = described.front().outputs;
  artifact.summary = described.front().summary;
  artifact.convention = described.front().convention;
  artifact.furtherEntries.assign(described.begin() + 1, described.end());
  return artifact;
}

void generateCode(ArrayRef<CompiledEntry> entries, ArrayRef<cpu::Target> targets,
                  const CompileOptions &options, StringRef outputPath, Reporter &reporter) {
  auto begin = [&](StringRef phase) {
    blameNothing();
    reporter.progress(phase);
  };
  begin("emit-kernels");
  llvm::LLVMContext context;
  std::vector<cpu::Program> programs;
  for (const cpu::Target &target : targets)
    programs.push_back(cpu::startProgram(context, target));
  if (llvm::is_contained(options.disabled, shareMemory))
    for (const CompiledEntry &entry : entries)
      entry.function->setAttr(cpu::separateMemoryAttribute,
                              mlir::UnitAttr::get(entry.function->getContext()));
  Artifact artifact = emitEntries(entries, programs);
  if (options.product == Product::Summary)
    return writeText(outputPath, artifact.summary);

  begin(optimizeCode);
  if (!llvm::is_contained(options.disabled, optimizeCode))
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

} // namespace tenon
