#pragma once

#include "formats/Source.h"

#include <map>

namespace tenon::debug {

/// Replaces each key of `sizes` by its smaller value, wherever the number may be a size. Weights
/// keep their leading elements. That is a guess, so the result may be no valid model.
/// `updateSignature` must follow.
void shrinkSizes(Source &source, const std::map<int64_t, int64_t> &sizes);

} // namespace tenon::debug
