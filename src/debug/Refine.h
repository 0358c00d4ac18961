#pragma once

#include "frontend/Import.h"

#include "formats/Values.h"

namespace tenon::debug {

/// A dim that is no constant is dynamic, and named by its expression.
NamedDeclaration declarationOf(const Inferred &inferred);

enum class Agreement : uint8_t { Fits, IsVaguer, Contradicts };

/// A size that is declared for a dim that may vary is a contradiction. To declare nothing fits.
Agreement compare(const torch::Declaration &declared, const torch::Declaration &inferred);

/// Declares each inferred shape in `source`, and makes constants of the sizes that it computes but
/// that never vary.
void refine(Source &source, const ImportOptions &options, Reporter &reporter);

} // namespace tenon::debug
