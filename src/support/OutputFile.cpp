#include "support/OutputFile.h"

#include "support/Error.h"

#include "llvm/ADT/SmallString.h"
#include "llvm/Support/Errno.h"
#include "llvm/Support/Path.h"

#include <fcntl.h>
#include <unistd.h>
#include <utility>

namespace tenon {

namespace fs = llvm::sys::fs;

static bool isReplaceable(StringRef path) {
  fs::file_status status;
  return fs::status(path, status) || (fs::is_regular_file(status) && status.getLinkCount() > 0);
}

OutputFile::OutputFile(StringRef name) : path(name) {
  if (path == "-" || !isReplaceable(path)) {
    descriptor =
        path == "-" ? dup(STDOUT_FILENO) : open(path.c_str(), O_WRONLY | O_TRUNC | O_CLOEXEC);
    if (descriptor < 0)
      refuse(llvm::errnoAsErrorCode());
    return;
  }

  llvm::SmallString<256> resolved;
  destination = fs::real_path(path, resolved) ? path : std::string(resolved);
  llvm::SmallString<256> pattern = llvm::sys::path::parent_path(destination);
  llvm::sys::path::append(pattern, ".tenon-%%%%%%%%");
  llvm::Expected<fs::TempFile> created = fs::TempFile::create(pattern);
  if (!created)
    refuse(llvm::errorToErrorCode(created.takeError()));
  temporary = std::move(*created);
  descriptor = temporary->FD;
}

OutputFile::~OutputFile() {
  if (temporary)
    llvm::consumeError(temporary->discard());
  else if (descriptor >= 0)
    close(descriptor);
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

void OutputFile::finish() {
  if (!temporary)
    return;
  std::error_code cause = llvm::errorToErrorCode(temporary->keep(destination));
  temporary.reset();
  descriptor = -1;
  if (cause)
    refuse(cause);
}

void OutputFile::refuse(std::error_code cause) const {
  fail("cannot write '{0}': {1}", path, cause.message());
}

} // namespace tenon
