#pragma once

#include "llvm/ADT/StringRef.h"

namespace tenon {

/// On a result whose shape depends on data, of a function whose arguments have constant shapes: the
/// sizes that the source declares for it, each negative if it is left open. They are not checked.
inline constexpr llvm::StringLiteral declaredAttribute = "tn.declared";

} // namespace tenon
