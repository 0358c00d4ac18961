/// The way from model files to an output: read, import, run `Passes.cpp`, write by `Outputs.cpp`.

#include "driver/Pipeline.h"

#include "core/ir/Blame.h"
#include "core/ir/Call.h"
#include "driver/Convention.h"
#include "driver/Outputs.h"
#include "driver/Resumption.h"
#include "driver/Snapshot.h"
#include "formats/CustomOps.h"
#include "fusion/Verify.h"

#include "mlir/IR/Verifier.h"
#include "llvm/Support/FileSystem.h"

#include <deque>

namespace tenon {
namespace {

std::optional<std::string> faultIn(mlir::func::FuncOp function) {
  std::string problem;
  mlir::ScopedDiagnosticHandler handler(function.getContext(), [&](mlir::Diagnostic &diagnostic) {
    if (problem.empty())
      problem = format("{0}: {1}", describe(diagnostic.getLocation()), diagnostic.str());
  });
  bool isValid = succeeded(mlir::verify(function)) && succeeded(verifySymbols(function)) &&
                 succeeded(verifyKernels(function));
  return isValid ? std::nullopt : std::optional(problem);
}

/// Only the user may say which C functions a model calls. One with a signature relies on its
/// checks, so it is allowed only in code that `wasChecked`.
void refuseUnlistedCalls(mlir::ModuleOp core, const ReadOptions &options, bool wasChecked) {
  llvm::StringMap<std::string> listed = signaturesIn(options.cOps);
  core.walk([&](CallOp call) {
    auto allows = [&](const auto &entry) {
      StringRef function = entry.second;
      return (wasChecked ? function.split('(').first.trim() : function) == call.getCallee();
    };
    check(llvm::any_of(listed, allows),
          "{0}: it calls the C function '{1}', which needs --c-op 'OP={1}'",
          describe(call.getLoc()), call.getCallee());
  });
}

/// What an entry point owns while it is compiled.
struct Model {
  /// Each has its own, since a context has one set of names for the weights of MLIR files.
  mlir::MLIRContext context{mlir::MLIRContext::Threading::DISABLED};
  Source source;
  mlir::OwningOpRef<mlir::ModuleOp> core;
  Summary summary;
};

class Compilation {
public:
  Compilation(const CompileOptions &options, StringRef outputPath, Reporter &reporter)
      : options(options), kind(outputKindNamed(options.emit)),
        targets(cpu::parseTargets(options.target)), outputPath(outputPath), reporter(reporter) {
    checkOptions(options);
    if (targets.size() > 1 && kind.form == OutputKind::Listing)
      fail<UsageError>("--emit shows the code of one target, and '{0}' is several", options.target);
    if (!options.compileFrom.empty())
      passesDone = passesIn(options.compileFrom, "--compile-from");
    passesWanted = options.compileTo.empty() ? passesIn(kind.phase)
                                             : passesIn(options.compileTo, "--compile-to");
    if (passesWanted < passesDone)
      fail<UsageError>("the phase '{0}' is past what was asked for", options.compileFrom);
  }

  bool takesSeveralModels() const {
    return kind.form >= OutputKind::Listing && options.compileFrom.empty() &&
           options.compileTo.empty() && options.dumpDirectory.empty();
  }

  void addSource(StringRef path, const CompileOptions &own) {
    Model &model = models.emplace_back();
    begin("read");
    model.source = readSource(path, own.reading, model.context);
    if (kind.phase == Phase::Read)
      return add(own.entryName, *model.source.module, model);

    Census census = takeCensus(model.source);
    model.summary.addCensus(census);
    if (kind.name == "summary" && !census.unsupported.empty())
      return add(own.entryName, {}, model);

    begin("import");
    ImportOptions importing = own.importing;
    importing.hasParameters = !own.exporting.externalWeights.empty();
    model.core = importSource(model.source, importing, reporter);
    refuseUnlistedCalls(*model.core, own.reading, model.source.format == Format::Onnx);
    noteConvention(model.source, census, /*carriesState=*/!own.passes.carries.empty(), *model.core);
    add(own.entryName, *model.core, model);
    // An export takes the source's name, and may start from a snapshot.
    if (kind.form == OutputKind::Export || !options.compileTo.empty() ||
        !options.dumpDirectory.empty())
      entries.back().function().setName(modelOf(model.source).getName());
  }

  void addSnapshot(StringRef path) {
    Model &model = models.emplace_back();
    begin("read");
    Snapshot snapshot = readSnapshot(path, options.reading, model.context);
    if (passesIn(snapshot.phase, path) != passesDone)
      fail<UsageError>("--compile-from: {0} has been through '{1}', not '{2}'", path,
                       snapshot.phase, options.compileFrom);
    resumeOptions(snapshot.options, options);
    model.core = std::move(snapshot.module);
    model.summary = Summary(snapshot.summary);
    add(options.entryName, *model.core, model);
    if (std::optional<std::string> fault = faultIn(entries.back().function()))
      fail("{0}: {1}", path, *fault);
    refuseUnlistedCalls(*model.core, options.reading, /*wasChecked=*/true);
  }

  void addCore(mlir::ModuleOp module) { add(options.entryName, module, models.emplace_back()); }

  void finish() {
    bool isImported = kind.phase != Phase::Read && entries.front().module;
    if (isImported)
      runPasses();
    if (isImported && !options.compileTo.empty())
      snapshot(outputPath, /*withWeights=*/outputPath != "-");
    else
      kind.write({entries, targets, options, outputPath, reporter});
  }

private:
  void add(StringRef name, mlir::ModuleOp module, Model &model) {
    entries.push_back({name, module, &model.summary});
  }

  void begin(StringRef step) {
    blameNothing();
    reporter.progress(step);
  }

  StringRef lastPhase() const {
    return passesDone <= passesIn(Phase::Import) ? llvm::StringLiteral("import")
                                                 : allPasses()[passesDone - 1].name;
  }

  void runPasses() {
    auto functions = llvm::map_to_vector(entries, std::mem_fn(&CompiledEntry::function));
    verify();
    std::vector<PassContext> contexts;
    for (mlir::func::FuncOp function : functions)
      contexts.push_back(contextOf(function, options.passes, reporter));
    dump();
    while (passesDone < passesWanted) {
      const Pass &pass = allPasses()[passesDone++];
      begin(pass.name);
      if (beforePass && options.isEnabled(pass.name))
        llvm::for_each(functions, [&](auto function) { beforePass(function, pass.name); });
      run(options.isEnabled(pass.name) ? pass.run : pass.runDisabled.value_or(pass.run), functions,
          contexts);
      if (options.verifyEach || passesDone == passesWanted)
        verify();
      if (passesDone == passesIn(Phase::Core))
        for (const CompiledEntry &entry : entries)
          entry.summary->addCore(entry.function());
      dump();
    }
  }

  void verify() const {
    for (const CompiledEntry &entry : entries)
      if (std::optional<std::string> fault = faultIn(entry.function()))
        fail<InternalError>("invalid IR after {0}: {1}", lastPhase(), *fault);
  }

  void snapshot(StringRef path, bool withWeights) const {
    const CompiledEntry &entry = entries.front();
    writeSnapshot(entry.module, {lastPhase().str(), entry.summary->str(), saveOptions(options)},
                  path, withWeights);
  }

  void dump() {
    if (options.dumpDirectory.empty() || passesDone < passesIn(Phase::Import))
      return;
    if (std::error_code cause = llvm::sys::fs::create_directories(options.dumpDirectory))
      fail("cannot make the folder '{0}': {1}", options.dumpDirectory, cause.message());
    begin("dump");
    snapshot(tenon::format("{0}/{1,0+2}-{2}.mlir", options.dumpDirectory,
                           passesDone - passesIn(Phase::Import), lastPhase()),
             /*withWeights=*/false);
  }

  CompileOptions options;
  const OutputKind &kind;
  std::vector<cpu::Target> targets;
  StringRef outputPath;
  Reporter &reporter;
  std::deque<Model> models;
  SmallVector<CompiledEntry> entries;
  size_t passesDone = 0;
  size_t passesWanted = 0;
};

void addEntries(Compilation &compilation, ArrayRef<EntryModel> models) {
  if (!compilation.takesSeveralModels())
    fail<UsageError>("several models can only be compiled all the way; give one to see a stage");
  DenseSet<StringRef> names;
  for (const auto &[path, own] : models) {
    if (!names.insert(own.entryName).second)
      fail<UsageError>("two entry points have the name '{0}'", own.entryName);
    try {
      compilation.addSource(path, own);
    } catch (const UsageError &error) {
      fail<UsageError>("entry point '{0}': {1}", own.entryName, error.what());
    } catch (const Error &error) {
      fail("entry point '{0}': {1}", own.entryName, error.what());
    }
  }
}

} // namespace

void compileEntries(ArrayRef<EntryModel> models, StringRef outputPath, Reporter &reporter) {
  const auto &[path, options] = models.front();
  Compilation compilation(options, outputPath, reporter);
  if (models.size() > 1)
    addEntries(compilation, models);
  else if (options.compileFrom.empty())
    compilation.addSource(path, options);
  else
    compilation.addSnapshot(path);
  compilation.finish();
}

void compileCore(mlir::ModuleOp module, const CompileOptions &options, StringRef outputPath,
                 Reporter &reporter) {
  Compilation compilation(options, outputPath, reporter);
  compilation.addCore(module);
  compilation.finish();
}

} // namespace tenon
