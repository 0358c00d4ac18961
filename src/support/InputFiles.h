/// The files that the compiler has read a model from. No output may replace one of them.

#pragma once

#include "support/LLVM.h"

#include <string>
#include <vector>

namespace tenon {

struct InputFile {
  /// Has no links in it.
  std::string path;
  /// What messages call it, such as "the model's weights".
  std::string role;
};

/// Call it before the file is opened. A pipe or a file in memory is left out.
void noteInput(StringRef path, StringRef role);

std::vector<InputFile> inputFiles();

/// Throws an `Error` if `output` is an input, by any name.
void protectInputs(StringRef output);

/// Inputs are mapped, so a write into one shows in what is made of it. If there was one, this says
/// so, and otherwise it is empty.
std::string describeChangedInput();

} // namespace tenon
