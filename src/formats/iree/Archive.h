/// IREE's parameter archives, whose suffix is `.irpa`.

#pragma once

#include "formats/StoredTensor.h"

namespace tenon::iree {

bool isArchive(StringRef bytes);

/// The entries refer to `bytes`. Throws an `Error` if the file is damaged.
StoredTensors readArchive(StringRef bytes);

} // namespace tenon::iree
