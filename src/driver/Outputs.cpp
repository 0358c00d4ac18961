/// What `--emit` can write. A new export is a folder in `src/exporters` and a row here.

#include "driver/Outputs.h"

#include "core/ir/Blame.h"
#include "cpu/object/ObjectFile.h"
#include "driver/Backend.h"
#include "exporters/Export.h"
#include "exporters/ModuleFile.h"
#include "exporters/linalg/Export.h"
#include "exporters/linalg/Upstream.h"
#include "exporters/stablehlo/Export.h"
#include "exporters/tosa/Export.h"
#include "exporters/tosa/Target.h"
#include "support/OutputFile.h"

#include "llvm/ADT/StringExtras.h"

namespace tenon {
namespace {

template <typename Printable> void writeText(const OutputJob &job, const Printable &text) {
  std::string bytes;
  llvm::raw_string_ostream(bytes) << text << '\n';
  OutputFile file(job.path);
  file.write(bytes);
  file.finish();
}

void writeIR(const OutputJob &job) { writeText(job, *mlir::ModuleOp(job.entries.front().module)); }

template <exporters::Exporter exporter, auto describe = nullptr>
void writeExport(const OutputJob &job) {
  exporters::writeExport(job.entries.front().function(), exporter, job.options.exporting, job.path,
                         job.reporter, describe);
}

void writeSummary(const OutputJob &job) {
  const CompiledEntry &entry = job.entries.front();
  // A model with unsupported ops has only its census.
  if (entry.module)
    Backend(job).emitKernels();
  writeText(job, entry.summary->str());
}

void writeLLVM(const OutputJob &job) {
  Backend backend(job);
  backend.emitOptimized();
  writeText(job, *backend.programs.front().module);
}

void writeAssembly(const OutputJob &job) {
  Backend backend(job);
  backend.emitOptimized();
  job.begin("generate-code");
  writeText(job, cpu::printAssembly(backend.programs.front()));
}

void writeObject(const OutputJob &job) {
  Backend backend(job);
  backend.emitOptimized();
  job.begin("generate-code");
  cpu::writeObjectFile(backend.programs, backend.artifact, job.path, job.reporter);
}

void writeTenonFile(const OutputJob &job) {
  Backend backend(job);
  backend.emitOptimized();
  job.begin("generate-code");
  cpu::addSharedObjects(backend.programs, job.options.reading.customOps, backend.artifact);
  writeArtifact(backend.artifact, job.path, job.reporter);
}

constexpr OutputKind outputKinds[] = {
    {"source", Phase::Read, OutputKind::Stage, writeIR},
    {"core", Phase::Core, OutputKind::Stage, writeIR},
    {"linalg", Phase::Core, OutputKind::Export, writeExport<linalg::exportFunction>,
     linalg::loadUpstreamDialects},
    {"stablehlo", Phase::Core, OutputKind::Export, writeExport<stablehlo::exportFunction>,
     allowUnregisteredOps},
    {"tosa", Phase::Core, OutputKind::Export, writeExport<tosa::exportFunction, tosa::attachTarget>,
     allowUnregisteredOps},
    {"kernels", Phase::Kernels, OutputKind::Stage, writeIR},
    {"summary", Phase::Kernels, OutputKind::Stage, writeSummary},
    {"llvm", Phase::Kernels, OutputKind::Listing, writeLLVM},
    {"asm", Phase::Kernels, OutputKind::Listing, writeAssembly},
    {"object", Phase::Kernels, OutputKind::Binary, writeObject},
    {"artifact", Phase::Kernels, OutputKind::Binary, writeTenonFile},
};

auto outputNames() { return llvm::map_range(outputKinds, std::mem_fn(&OutputKind::name)); }

} // namespace

StringRef emitHelp() {
  static const std::string help = "What to write: " + llvm::join(outputNames(), ", ");
  return help;
}

void OutputJob::begin(StringRef step) const {
  blameNothing();
  reporter.progress(step);
}

void printExport(StringRef path, StringRef outputPath) {
  mlir::MLIRContext context(mlir::MLIRContext::Threading::DISABLED);
  for (const OutputKind &kind : outputKinds)
    if (kind.loadDialects)
      kind.loadDialects(context);
  printModule(path, context, outputPath);
}

const OutputKind &outputKindNamed(StringRef name) {
  for (const OutputKind &kind : outputKinds)
    if (kind.name == name)
      return kind;
  fail<UsageError>("--emit: there is no output '{0}'; there are {1}", name,
                   bracketed(outputNames()));
}

} // namespace tenon
