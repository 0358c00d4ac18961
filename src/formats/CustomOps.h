/// Reads what the options say about ops of the user's own.

#pragma once

#include "formats/onnx/Model.h"
#include "support/MappedFile.h"

#include "llvm/ADT/StringMap.h"

namespace tenon {

/// Gives `model` the functions of the ONNX files among `paths`. They point into those files, which
/// `file` then keeps alive too.
void addFunctions(ArrayRef<std::string> paths, onnx::ModelProto &model, MappedFile &file);

/// What follows the `=` in each of `declarations`, by the op before it.
llvm::StringMap<std::string> signaturesIn(ArrayRef<std::string> declarations);

/// Removes the functions of `model` whose ops have one of `signatures`.
void dropFunctions(const llvm::StringMap<std::string> &signatures, onnx::ModelProto &model);

} // namespace tenon
