#pragma once

#include "support/Array.h"

namespace tenon {

/// A large array is moved to a temporary file without a name, and mapped. So what a pass derives
/// from each weight takes no memory until it is read. Throws an `Error` if the file cannot be
/// written.
Array spill(const Array &array);

} // namespace tenon
