#include "driver/Backend.h"

#include "cpu/program/Entry.h"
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

void Backend::emitKernels() {
  job.begin("emit-kernels");
  for (const cpu::Target &target : job.targets)
    programs.push_back(cpu::startProgram(context, target));
  ArrayRef<CompiledEntry> entries = job.entries;
  cpu::WeightLayout weights(artifact, /*comparesContents=*/entries.size() > 1 ||
                                          hasWeightsInBranches(entries.front().function()));
  std::vector<EntryPoint> described;
  Dims arenaBytes;
  for (auto [position, entry] : llvm::enumerate(entries)) {
    arenaBytes.emplace_back();
    for (const auto &[target, module] : programs)
      arenaBytes.back() = cpu::emitProgram(entry.function(), position, target, *module, weights,
                                           job.options.isEnabled(shareMemory));
    described.push_back(
        {entry.name.str(), inputsOf(entry.function()), outputsOf(entry.function())});
    describeState(entry.function(), weights, described.back());
    described.back().convention = conventionOf(entry.function());
  }
  checkSharedState(described);
  cpu::describeTargets(programs, artifact);

  for (auto [entry, point, bytes] : llvm::zip_equal(entries, described, arenaBytes)) {
    entry.summary->addPorts(point, described);
    entry.summary->addProgram(entry.function(), programs.back().target, artifact, bytes);
    point.summary = entry.summary->str();
  }
  artifact.name = described.front().name;
  artifact.inputs = described.front().inputs;
  artifact.outputs = described.front().outputs;
  artifact.summary = described.front().summary;
  artifact.convention = described.front().convention;
  artifact.furtherEntries.assign(described.begin() + 1, described.end());
}

void Backend::emitOptimized() {
  emitKernels();
  job.begin(optimizeCode);
  if (job.options.isEnabled(optimizeCode))
    llvm::for_each(programs, cpu::optimize);
}

} // namespace tenon
