#include "cpu/object/MachineCode.h"

#include "cpu/codegen/Instructions.h"
#include "cpu/object/CustomCode.h"
#include "cpu/object/Link.h"
#include "support/Error.h"
#include "tenon/abi.h"

#include "llvm/Bitcode/BitcodeReader.h"
#include "llvm/Bitcode/BitcodeWriter.h"
#include "llvm/IR/LegacyPassManager.h"
#include "llvm/IR/Verifier.h"
#include "llvm/MC/TargetRegistry.h"
#include "llvm/Passes/PassBuilder.h"
#include "llvm/Support/TargetSelect.h"
#include "llvm/Support/Threading.h"
#include "llvm/Target/TargetMachine.h"
#include "llvm/Transforms/Utils/Cloning.h"
#include "llvm/Transforms/Utils/SplitModule.h"

#include <atomic>
#include <mutex>
#include <thread>

namespace tenon::cpu {
namespace {

constexpr const char *cleanUpPasses =
    "early-cse,simplifycfg,instcombine<no-verify-fixpoint>,loop-mssa(loop-rotate,licm),"
    "early-cse<memssa>,instcombine<no-verify-fixpoint>,simplifycfg,adce";

/// A longer entry is compiled without optimisation: it runs each instruction once, and LLVM's time
/// would grow faster than the model.
constexpr unsigned longestOptimizedEntry = 1500;
/// Beyond this, so would the time of its register allocator, and it gets the quick one.
constexpr unsigned longestAllocatedEntry = 10000;
/// The number of parts depends on the code alone, so that every machine makes the same bytes.
constexpr unsigned instructionsInPart = 3000;
constexpr unsigned mostParts = 8;

std::unique_ptr<llvm::TargetMachine> makeMachine(const Target &target) {
  static std::once_flag initialized;
  std::call_once(initialized, [] {
    LLVMInitializeX86TargetInfo();
    LLVMInitializeX86Target();
    LLVMInitializeX86TargetMC();
    LLVMInitializeX86AsmPrinter();
    LLVMInitializeAArch64TargetInfo();
    LLVMInitializeAArch64Target();
    LLVMInitializeAArch64TargetMC();
    LLVMInitializeAArch64AsmPrinter();
  });
  llvm::Triple triple(target.triple);
  std::string problem;
  const llvm::Target *backEnd = llvm::TargetRegistry::lookupTarget(triple, problem);
  if (!backEnd)
    fail<InternalError>("{0}", problem);
  return std::unique_ptr<llvm::TargetMachine>(
      backEnd->createTargetMachine(triple, target.baseline, "", {}, llvm::Reloc::PIC_));
}

bool isLongEntry(const llvm::GlobalValue &value) {
  const auto *function = llvm::dyn_cast<llvm::Function>(&value);
  return function && function->getName().contains(TENON_ENTRY_SYMBOL) &&
         function->getInstructionCount() > longestAllocatedEntry;
}

std::string generate(llvm::Module &module, const Target &target, llvm::CodeGenFileType type) {
  llvm::SmallString<0> bytes;
  llvm::raw_svector_ostream stream(bytes);
  std::unique_ptr<llvm::TargetMachine> machine = makeMachine(target);
  if (llvm::any_of(module, isLongEntry) && type == llvm::CodeGenFileType::ObjectFile)
    machine->setOptLevel(llvm::CodeGenOptLevel::None);
  llvm::legacy::PassManager passes;
  machine->addPassesToEmitFile(passes, stream, nullptr, type);
  passes.run(module);
  return std::string(bytes);
}

/// LLVM's own would end the process where a limit on memory or on threads lets none start.
void forEachInParallel(llvm::MutableArrayRef<std::string> parts,
                       llvm::function_ref<void(std::string &)> process) {
  std::atomic<size_t> taken = 0;
  auto work = [&] {
    for (size_t part; (part = taken++) < parts.size();)
      process(parts[part]);
  };
  size_t count =
      std::min<size_t>(parts.size(), llvm::hardware_concurrency().compute_thread_count());
  std::vector<std::jthread> helpers;
  try {
    while (helpers.size() + 1 < count)
      helpers.emplace_back(work);
  } catch (const std::system_error &) { // Those that have started do the rest.
  }
  work();
}

} // namespace

Program startProgram(llvm::LLVMContext &context, const Target &target) {
  auto module = std::make_unique<llvm::Module>("model", context);
  module->setTargetTriple(llvm::Triple(target.triple));
  module->setDataLayout(makeMachine(target)->createDataLayout());
  return {target, std::move(module)};
}

void describeTargets(std::vector<Program> &programs, Artifact &artifact) {
  std::vector<std::string> before;
  for (Program &program : std::exchange(programs, {})) {
    const Target &target = program.target;
    std::vector<std::string> features = featuresUsedBy(*program.module, target);
    if (features == std::exchange(before, features))
      continue;
    if (programs.empty()) {
      artifact.triple = target.triple;
      artifact.cpu = target.name;
      artifact.features = features;
    } else {
      std::string name = target.name;
      for (const std::string &extension : llvm::drop_begin(features, target.features.size()))
        name += "+" + extension;
      artifact.variants.push_back({name, features});
    }
    programs.push_back(std::move(program));
  }
}

void optimize(const Program &program) {
  llvm::Module &module = *program.module;
  std::string problems;
  if (llvm::raw_string_ostream stream(problems); llvm::verifyModule(module, &stream))
    fail<InternalError>("the emitted code is invalid: {0}", problems);
  for (llvm::Function &entry : module)
    if (entry.getName().starts_with(TENON_ENTRY_SYMBOL) &&
        entry.getInstructionCount() > longestOptimizedEntry) {
      entry.addFnAttr(llvm::Attribute::OptimizeNone);
      entry.addFnAttr(llvm::Attribute::NoInline);
    }

  std::unique_ptr<llvm::TargetMachine> machine = makeMachine(program.target);
  llvm::LoopAnalysisManager loops;
  llvm::FunctionAnalysisManager functions;
  llvm::CGSCCAnalysisManager calls;
  llvm::ModuleAnalysisManager modules;
  llvm::PassBuilder builder(machine.get());
  builder.registerLoopAnalyses(loops);
  builder.registerFunctionAnalyses(functions);
  builder.registerCGSCCAnalyses(calls);
  builder.registerModuleAnalyses(modules);
  builder.crossRegisterProxies(loops, functions, calls, modules);
  llvm::FunctionPassManager passes;
  llvm::cantFail(builder.parsePassPipeline(passes, cleanUpPasses));
  for (llvm::Function &function : module)
    if (!function.isDeclaration() && !function.hasOptNone())
      passes.run(function, functions);
}

std::string printAssembly(const Program &program) {
  return generate(*program.module, program.target, llvm::CodeGenFileType::AssemblyFile);
}

SmallVector<std::string> buildObjects(const Program &program) {
  llvm::Module &module = *program.module;
  // An LLVM context serves one thread, so each part moves to its own as bitcode.
  SmallVector<std::string> parts;
  unsigned count = std::min(1 + module.getInstructionCount() / instructionsInPart, mostParts);
  auto addPart = [&](const llvm::Module &part) {
    llvm::raw_string_ostream stream(parts.emplace_back());
    llvm::WriteBitcodeToFile(part, stream);
  };
  llvm::SplitModule(module, count, [&](std::unique_ptr<llvm::Module> part) {
    if (llvm::any_of(*part, isLongEntry)) {
      llvm::ValueToValueMapTy copies;
      addPart(*llvm::CloneModule(*part, copies, [](auto *value) { return isLongEntry(*value); }));
      for (llvm::Function &entry : llvm::make_filter_range(*part, isLongEntry))
        entry.deleteBody();
    }
    addPart(*part);
  });
  forEachInParallel(parts, [&](std::string &part) {
    llvm::LLVMContext context;
    auto own = llvm::cantFail(llvm::parseBitcodeFile({part, "model"}, context));
    part = generate(*own, program.target, llvm::CodeGenFileType::ObjectFile);
  });
  return parts;
}

void addSharedObjects(ArrayRef<Program> programs, ArrayRef<std::string> customOps,
                      Artifact &artifact) {
  auto link = [&](const Program &program) {
    SmallVector<std::string> custom = readCustomCode(customOps, program);
    return linkSharedObject(buildObjects(program), custom, program.target);
  };
  artifact.object = link(programs.front());
  for (auto [variant, program] : llvm::zip_equal(artifact.variants, programs.drop_front()))
    variant.object = link(program);
}

} // namespace tenon::cpu
