/// What a model writes to its caller's inputs. Compiled code returns their new values as results,
/// which are put in place once the call has succeeded.

#pragma once

#include "Signature.h"

namespace tenon::runtime {

/// Fails if an input that is written shares memory with another.
void checkOverlap(const Signature &signature, std::span<const TenonTensor> inputs);

/// `value` has the shape of `input`.
void overwrite(const TenonTensor &input, const void *value);

} // namespace tenon::runtime
