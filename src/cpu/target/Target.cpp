#include "cpu/target/Target.h"

#include "support/Error.h"

#include "llvm/ADT/StringExtras.h"
#include "llvm/ADT/StringSet.h"
#include "llvm/TargetParser/AArch64TargetParser.h"
#include "llvm/TargetParser/Host.h"
#include "llvm/TargetParser/Triple.h"
#include "llvm/TargetParser/X86TargetParser.h"

#include <map>
#include <sys/auxv.h>

namespace tenon::cpu {
namespace {

using enum Target::Level;

/// By LLVM's names. `runtime/src/CpuFeatures.cpp` must know each of them too.
constexpr std::pair<Target::Level, StringRef> knownExtensions[] = {
    {X86V3, "avxvnni"},   {X86V4, "avx512vnni"}, {X86V4, "amx-int8"},
    {AArch64, "dotprod"}, {AArch64, "i8mm"},
};

Target tuned(Target target, StringRef cpu, const llvm::StringSet<> &present) {
  target.tuning = cpu;
  for (auto [level, extension] : knownExtensions)
    if (level == target.level && present.contains(extension))
      target.extensions.push_back(extension.str());
  return target;
}

/// The sums of a microkernel take 8 of SSE's 16 registers, which also hold each product, 12 of
/// AVX2's 16, and 24 of AVX-512's 32. An MR of 6 leaves a general register for the address of each
/// row.
std::vector<Target> x86Levels() {
  std::string triple = "x86_64-unknown-linux-gnu";
  std::vector<std::string> features = {"sse3", "ssse3", "sse4.1", "sse4.2", "popcnt", "sahf"};
  Target v2{X86V2, triple, "x86-64-v2", "x86-64-v2", features, 16, 4, 2, 16};
  llvm::append_values(features, "avx", "avx2", "fma", "f16c", "bmi", "bmi2", "lzcnt", "movbe");
  Target v3{X86V3, triple, "x86-64-v3", "x86-64-v3", features, 16, 8, 6, 16};
  llvm::append_values(features, "avx512f", "avx512vl", "avx512bw", "avx512dq", "avx512cd");
  Target v4{X86V4, triple, "x86-64-v4", "x86-64-v4", features, 32, 16, 6, 64};
  return {v2, v3, v4};
}

Target x86Target(StringRef name, StringRef tuning, const llvm::StringSet<> &present) {
  std::vector<Target> levels = x86Levels();
  for (const Target &target : llvm::reverse(levels))
    if (llvm::all_of(target.features, [&](StringRef one) { return present.contains(one); }))
      return tuned(target, tuning, present);
  fail<UsageError>("the target '{0}' lacks SSE4.2: Tenon needs x86-64-v2 or later", name);
}

/// The sums of a microkernel take 24 of NEON's 32 registers, and a line of its panel 4 more.
Target aarch64Target(StringRef tuning, const llvm::StringSet<> &present) {
  return tuned({AArch64, "aarch64-unknown-linux-gnu", "aarch64", "generic", {"neon"}, 32, 4, 6, 16},
               tuning, present);
}

Target hostTarget() {
  llvm::StringSet<> present;
  for (const auto &feature : llvm::sys::getHostCPUFeatures())
    if (feature.getValue())
      present.insert(feature.getKey());
  // The kernels for AMX have not run on hardware yet, so a user has to name such a CPU.
  present.erase("amx-int8");
#if defined(__aarch64__)
  // LLVM does not look for these two.
  if (getauxval(AT_HWCAP) & HWCAP_ASIMDDP)
    present.insert("dotprod");
  if (getauxval(AT_HWCAP2) & HWCAP2_I8MM)
    present.insert("i8mm");
#endif
  StringRef cpu = llvm::sys::getHostCPUName();
  return llvm::Triple(llvm::sys::getProcessTriple()).isAArch64() ? aarch64Target(cpu, present)
                                                                 : x86Target("host", cpu, present);
}

llvm::StringSet<> x86FeaturesOf(StringRef cpu) {
  SmallVector<StringRef> names;
  llvm::X86::getFeaturesForCPU(cpu, names);
  // A level lists avx2, but not the avx that this implies.
  llvm::StringMap<bool> implied;
  for (StringRef name : names)
    llvm::X86::updateImpliedFeatures(name, /*Enabled=*/true, implied);
  llvm::append_range(names, implied.keys());
  return {llvm::from_range, names};
}

llvm::StringSet<> aarch64FeaturesOf(const llvm::AArch64::CpuInfo &cpu) {
  std::vector<StringRef> flags;
  llvm::AArch64::getExtensionFeatures(cpu.getImpliedExtensions(), flags);
  return {llvm::from_range, llvm::map_range(flags, [](StringRef flag) { return flag.ltrim('+'); })};
}

std::vector<Target> targetsNamed(StringRef name) {
  if (name == "host")
    return {hostTarget()};
  llvm::Triple triple(llvm::Triple::normalize(name));
  bool isArchitecture = !name.contains('-') || triple.isOSLinux();
  if (name == "x86-64" || (isArchitecture && triple.getArch() == llvm::Triple::x86_64))
    return parseTargets("x86-64-v2,x86-64-v3,x86-64-v4");
  if (isArchitecture && triple.getArch() == llvm::Triple::aarch64)
    return {aarch64Target("generic", {})};
  if (llvm::X86::parseArchX86(name, /*Only64Bit=*/true) != llvm::X86::CK_None)
    return {x86Target(name, name, x86FeaturesOf(name))};
  if (std::optional<llvm::AArch64::CpuInfo> cpu = llvm::AArch64::parseCpu(name);
      cpu && name != "generic")
    return {aarch64Target(cpu->Name, aarch64FeaturesOf(*cpu))};
  fail<UsageError>("unknown target '{0}': use host, x86-64, x86-64-v2, x86-64-v3, x86-64-v4, "
                   "aarch64, or a CPU such as znver3 or neoverse-v1",
                   name);
}

} // namespace

std::vector<Target> parseTargets(StringRef list) {
  // A CPU could not choose between two that need the same features.
  std::map<std::pair<Target::Level, std::vector<std::string>>, Target> byDemands;
  for (StringRef name : llvm::split(list, ','))
    for (const Target &target : targetsNamed(name.trim()))
      byDemands.try_emplace({target.level, target.extensions}, target);
  std::vector<Target> targets;
  llvm::append_range(targets, llvm::make_second_range(byDemands));
  if (targets.front().triple != targets.back().triple)
    fail<UsageError>("the targets '{0}' are of two architectures; compile once for each", list);
  return targets;
}

} // namespace tenon::cpu
