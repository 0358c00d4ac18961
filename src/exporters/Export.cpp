#include "exporters/Export.h"

#include "core/ir/Blame.h"
#include "exporters/ExternalWeights.h"
#include "exporters/KeptOps.h"
#include "exporters/Module.h"
#include "exporters/ModuleFile.h"

namespace tenon::exporters {

using mlir::func::FuncOp;

void writeExport(FuncOp core, Exporter exporter, const ExportOptions &options, StringRef path,
                 Reporter &reporter, void (*describe)(mlir::ModuleOp)) {
  blameNothing();
  reporter.progress("export");
  std::optional<OutputFile> weightsFile;
  std::optional<ExternalWeights> weights;
  if (!options.externalWeights.empty()) {
    if (weightsFile.emplace(options.externalWeights).isAt(path))
      fail<UsageError>("--external-weights: '{0}' is the module's own file; name another", path);
    weights.emplace(core, reporter);
  }

  std::string name = options.functionName.empty() ? core.getName().str() : options.functionName;
  specializeKeptOps(core, {core.getName().str(), name, initialStateOf(name)});
  mlir::OwningOpRef<mlir::ModuleOp> module = exporter(core, options, reporter);
  ExportOptions ofDefinitions = options;
  ofDefinitions.functionName.clear();
  defineKeptOps(*module, core->getParentOfType<mlir::ModuleOp>(),
                [&](FuncOp definition) { return exporter(definition, ofDefinitions, reporter); });
  if (describe)
    describe(*module);

  blameNothing();
  reporter.progress("write");
  if (weights) {
    weights->loadIn(*module);
    weights->write(*weightsFile);
    weightsFile->complete();
  }
  writeModule(*module, options.isBytecode, path);
  if (weights)
    weightsFile->finish();
}

} // namespace tenon::exporters
