#pragma once

#include <optional>
#include <string_view>

namespace tenon::runtime {

#if defined(__x86_64__)
constexpr std::string_view hostArchitecture = "x86_64";
#elif defined(__aarch64__)
constexpr std::string_view hostArchitecture = "aarch64";
#else
#error "Tenon's runtime supports x86-64 and AArch64"
#endif

/// Whether this CPU and the system let code use a feature, by LLVM's name for it. Nothing for a
/// name that the runtime does not know.
std::optional<bool> hostHas(std::string_view feature);

/// Linux lets a process use AMX only after it has asked. It refuses if a thread's alternate signal
/// stack has no room for the tiles. Other features need no permission.
bool obtainPermission(std::string_view feature);

} // namespace tenon::runtime
