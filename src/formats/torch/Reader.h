#pragma once

#include "formats/Source.h"
#include "support/Error.h"
#include "support/MappedFile.h"

namespace tenon::torch {

/// An error whose message names the file already.
class PlacedError : public Error {
public:
  using Error::Error;
};

/// Reads torch-dialect text or bytecode. In the result, an ATen op has its own name even if it was
/// written as a `torch.operator`, properties are attributes, and constants are `WeightAttr`s.
Source readModule(const MappedFile &file, StringRef path, const ReadOptions &options,
                  mlir::MLIRContext &context);

} // namespace tenon::torch
