#include "support/OutputFile.h"

#include "support/Error.h"
#include "support/InputFiles.h"

#include "llvm/ADT/SmallString.h"
#include "llvm/Support/Errno.h"
#include "llvm/Support/Path.h"
#include "llvm/Support/Signals.h"

#include <fcntl.h>
#include <filesystem>
#include <sys/stat.h>
#include <unistd.h>
#include <utility>

namespace tenon {

namespace fs = llvm::sys::fs;

static bool isReplaceable(StringRef path) {
  fs::file_status status;
  return fs::status(path, status) || (fs::is_regular_file(status) && status.getLinkCount() > 0);
}

/// Also where the last link leads to no file yet.
static std::string pastLinks(std::filesystem::path path) {
  constexpr int mostLinks = 40;
  std::error_code ignored;
  for (int link = 0; link < mostLinks && is_symlink(path, ignored); ++link)
    path = path.parent_path() / read_symlink(path, ignored);
  llvm::SmallString<256> resolved;
  return fs::real_path(path.native(), resolved) ? path.native() : std::string(resolved);
}

OutputFile::OutputFile(StringRef name) : path(name) {
  bool isStandard = path == "-" || path == "/dev/stdout";
  if (isStandard || !isReplaceable(path)) {
    descriptor =
        isStandard ? dup(STDOUT_FILENO) : open(path.c_str(), O_WRONLY | O_TRUNC | O_CLOEXEC);
    if (descriptor < 0)
      refuse(llvm::errnoAsErrorCode());
    return;
  }

  protectInputs(path);
  destination = pastLinks(path);
  // LLVM's `TempFile` would also replace each % in the folder's name.
  llvm::SmallString<256> unique, beside;
  do {
    fs::createUniquePath(".tenon-%%%%%%%%", unique, /*MakeAbsolute=*/false);
    beside = llvm::sys::path::parent_path(destination);
    llvm::sys::path::append(beside, unique);
    descriptor = open(beside.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
  } while (descriptor < 0 && errno == EEXIST);
  if (descriptor < 0)
    refuse(llvm::errnoAsErrorCode());
  temporary = beside.str();
  llvm::sys::RemoveFileOnSignal(temporary);
  // A file system without permissions refuses this, which does no harm.
  if (llvm::ErrorOr<fs::perms> old = fs::getPermissions(destination))
    fchmod(descriptor, *old & fs::all_all);
}

OutputFile::~OutputFile() {
  if (descriptor >= 0)
    close(descriptor);
  if (!temporary.empty()) {
    unlink(temporary.c_str());
    llvm::sys::DontRemoveFileOnSignal(temporary);
  }
}

void OutputFile::write(StringRef bytes) {
  while (!bytes.empty()) {
    ssize_t written =
        llvm::sys::RetryAfterSignal(-1, ::write, descriptor, bytes.data(), bytes.size());
    if (written < 0)
      refuse(llvm::errnoAsErrorCode());
    bytes = bytes.drop_front(written);
  }
}

void OutputFile::complete() {
  if (std::string change = describeChangedInput(); !change.empty())
    fail("{0}", change);
  if (temporary.empty())
    return;
  // After a power cut the name could lead to an empty file. Only an old one is worth the wait.
  if (fs::exists(destination) && fsync(descriptor) != 0 && errno != EINVAL)
    refuse(llvm::errnoAsErrorCode());
  if (close(std::exchange(descriptor, -1)) != 0)
    refuse(llvm::errnoAsErrorCode());
}

void OutputFile::finish() {
  if (descriptor >= 0)
    complete();
  if (temporary.empty())
    return;
  if (std::error_code cause = fs::rename(temporary, destination))
    refuse(cause);
  llvm::sys::DontRemoveFileOnSignal(std::exchange(temporary, ""));
}

bool OutputFile::isAt(StringRef other) const {
  std::error_code ignored;
  auto resolved = [&](const std::string &name) {
    return weakly_canonical(absolute(std::filesystem::path(pastLinks(name)), ignored), ignored);
  };
  return resolved(path) == resolved(other.str());
}

void OutputFile::refuse(std::error_code cause) const {
  fail("cannot write '{0}': {1}", path, cause.message());
}

} // namespace tenon
