/// What a model writes to its caller's memory. Compiled code returns the new values of inputs as
/// results, which are put in place once the call has succeeded.

#pragma once

#include "Signature.h"

namespace tenon::runtime {

/// Fails if an input that is written shares memory with another.
void checkOverlap(const Signature &signature, std::span<const TenonTensor> inputs);

/// Fails unless the buffers for the outputs are sound, and share no memory with anything.
void checkBuffers(const Signature &signature, std::span<const TenonTensor> inputs,
                  std::span<const TenonBuffer> buffers);

/// `value` has the shape of `input`.
void overwrite(const TenonTensor &input, const void *value);

} // namespace tenon::runtime
