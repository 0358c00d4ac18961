#include "support/InputFiles.h"

#include "support/Error.h"

#include "llvm/ADT/SmallString.h"
#include "llvm/Support/FileSystem.h"

namespace tenon {
namespace {

namespace fs = llvm::sys::fs;

std::vector<std::pair<InputFile, fs::file_status>> &inputs() {
  static std::vector<std::pair<InputFile, fs::file_status>> known;
  return known;
}

} // namespace

void noteInput(StringRef path, StringRef role) {
  llvm::SmallString<256> real;
  fs::file_status status;
  if (!fs::real_path(path, real) && !fs::status(real, status) && fs::is_regular_file(status))
    inputs().emplace_back(InputFile{std::string(real), role.str()}, status);
}

std::vector<InputFile> inputFiles() {
  auto files = llvm::make_first_range(inputs());
  return {files.begin(), files.end()};
}

void protectInputs(StringRef output) {
  for (const InputFile &input : llvm::make_first_range(inputs()))
    check(!fs::equivalent(input.path, output), "the output '{0}' would replace {1}; name another",
          output, input.role);
}

std::string describeChangedInput() {
  // One that was deleted, or replaced by renaming, is still mapped as it was.
  for (const auto &[input, then] : inputs())
    if (fs::file_status now; !fs::status(input.path, now) && fs::equivalent(now, then) &&
                             (now.getSize() != then.getSize() ||
                              now.getLastModificationTime() != then.getLastModificationTime()))
      return tenon::format("'{0}' changed while the compiler was reading it; compile it again",
                           input.path);
  return "";
}

} // namespace tenon
