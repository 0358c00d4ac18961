#pragma once

#include "support/Array.h"

namespace tenon {

/// A large array is moved to a temporary file without a name, and mapped. So what a pass derives
/// from each weight takes no memory until it is read. It stays in memory if the file cannot be
/// written, or if the model came from memory, as its weights may be meant to stay off the disk.
Array spill(const Array &array);

} // namespace tenon
