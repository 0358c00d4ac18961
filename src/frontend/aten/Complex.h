/// What rules need for complex tensors.

#pragma once

#include "frontend/aten/Rules.h"
#include "frontend/ops/Fourier.h"

namespace tenon::aten {

enum class Part : uint8_t { Real, Imaginary };

/// Of a complex or real tensor, of a number, or of each item of a list.
Value partOf(const Value &value, Part part);

/// An argument that may be real. Its parts keep their dtype unless one is given.
Complex complexAt(const Call &call, size_t position, std::optional<DType> dtype = {});

/// The parts broadcast.
Value valueOf(Complex x);

/// Applies `rule` to each part of its first argument. Of the others it may ask only the shapes.
Rules::Build partwise(const Rule &rule);

} // namespace tenon::aten
