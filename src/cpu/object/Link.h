#pragma once

#include "cpu/target/Target.h"

#include <string>

namespace tenon::cpu {

/// These link ELF objects with lld, in this process, so that compiling needs no toolchain.
std::string linkSharedObject(ArrayRef<std::string> objects, ArrayRef<std::string> customCode,
                             const Target &target);
std::string linkRelocatable(ArrayRef<std::string> objects);

} // namespace tenon::cpu
