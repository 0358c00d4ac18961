#include "cpu/Target.h"

#include "support/Error.h"

#include "llvm/ADT/StringMap.h"
#include "llvm/TargetParser/Host.h"
#include "llvm/TargetParser/X86TargetParser.h"

namespace tenon::cpu {

static SmallVector<std::string> featuresOf(StringRef cpu) {
  SmallVector<std::string> features;
  if (cpu == "host") {
    for (const auto &feature : llvm::sys::getHostCPUFeatures())
      if (feature.getValue())
        features.push_back(feature.getKey().str());
    return features;
  }
  if (llvm::X86::parseArchX86(cpu, /*Only64Bit=*/true) == llvm::X86::CK_None)
    fail<UsageError>(
        "unknown target '{0}': use host, x86-64-v3, x86-64-v4, or a CPU such as znver3", cpu);
  SmallVector<StringRef> names;
  llvm::X86::getFeaturesForCPU(cpu, names);
  // A level lists avx2, but not the avx that this implies.
  llvm::StringMap<bool> implied;
  for (StringRef name : names)
    llvm::X86::updateImpliedFeatures(name, /*Enabled=*/true, implied);
  llvm::append_range(names, implied.keys());
  for (StringRef name : names)
    features.push_back(name.str());
  return features;
}

Target Target::named(StringRef name) {
  std::string triple = "x86_64-unknown-linux-gnu";
  std::string tuning = (name == "host" ? llvm::sys::getHostCPUName() : name).str();
  // 6 x 16 takes 12 of AVX2's 16 registers, and 6 x 64 takes 24 of AVX-512's 32. Six rows leave a
  // general register for the address of each.
  Target v3{triple, "x86-64-v3", tuning, {"sse4.2", "avx", "avx2", "fma", "f16c", "bmi", "bmi2"},
            8,      6,           1};
  Target v4{triple, "x86-64-v4", tuning, v3.features, 16, 6, 4};
  llvm::append_values(v4.features, "avx512f", "avx512vl", "avx512bw", "avx512dq", "avx512cd");

  SmallVector<std::string> present = featuresOf(name);
  v3.byteProducts = llvm::is_contained(present, "avxvnni") ? "avxvnni" : "";
  v4.byteProducts = llvm::is_contained(present, "avx512vnni") ? "avx512vnni" : "";
  for (const Target &target : {v4, v3})
    if (llvm::all_of(target.features,
                     [&](const auto &one) { return llvm::is_contained(present, one); }))
      return target;
  fail<UsageError>("the target '{0}' lacks AVX2 and FMA: Tenon needs x86-64-v3 or later", name);
}

} // namespace tenon::cpu
