/// What rules need for complex tensors. Each is a real and an imaginary part. In a model that
/// writes to tensors, both are views of one storage that interleaves them, as PyTorch's does.

#pragma once

#include "frontend/aten/Rules.h"
#include "frontend/ops/Fourier.h"

namespace tenon::aten {

enum class Part : uint8_t { Real, Imaginary };

/// Of a complex or real tensor or number, or of each item of a list. `None` stays as it is.
Value partOf(const Value &value, Part part);

/// An argument that may be real. Its parts keep their dtype unless one is given.
Complex complexAt(const Call &call, size_t position, std::optional<DType> dtype = {});
/// The dtype of the parts, if the argument is a complex dtype.
std::optional<DType> complexTypeAt(const Call &call, size_t position);

/// A new tensor. The parts broadcast. `order` lists its axes from the outermost in memory.
Value valueOf(Complex x, std::optional<Axes> order = {});

/// `torch.view_as_complex` and `torch.view_as_real`.
Value viewAsComplex(const Alias &pairs);
Alias viewAsReal(const Value &x);

/// Applies `rule` to each part of the arguments at `positions`, in which it must be linear. Of the
/// others it may ask only the shapes and dtypes.
Values applyPartwise(const Rule &rule, const Call &call, ArrayRef<size_t> positions);

} // namespace tenon::aten
