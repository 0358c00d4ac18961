#pragma once

#include "support/LLVM.h"

#include <string>

namespace tenon::cpu {

/// Links ELF objects with lld, in this process, so that compiling needs no toolchain.
std::string linkSharedObject(ArrayRef<std::string> objects);

} // namespace tenon::cpu
