#include "support/Spill.h"

#include "support/Error.h"
#include "support/MappedFile.h"

#include "llvm/ADT/SmallString.h"
#include "llvm/Support/FileSystem.h"
#include "llvm/Support/raw_ostream.h"

namespace tenon {

/// A process can have only some ten thousand mappings.
static constexpr int64_t smallestSpilled = 1 << 18;

Array spill(const Array &array) {
  if (array.bytes() < smallestSpilled)
    return array;
  int descriptor = -1;
  llvm::SmallString<128> path;
  auto require = [](std::error_code fault) {
    check(!fault, "cannot write a temporary file for the weights: {0}; TMPDIR names their folder",
          fault.message());
  };
  require(llvm::sys::fs::createTemporaryFile("tenon", "weight", descriptor, path));
  llvm::raw_fd_ostream stream(descriptor, /*shouldClose=*/true, /*unbuffered=*/true);
  require(llvm::sys::fs::remove(path));
  stream.write(array.data(), array.bytes());
  std::error_code fault = stream.error();
  stream.clear_error();
  require(fault);
  MappedFile file = MappedFile::open(descriptor);
  return Array::borrow(array.dtype(), array.shape(), file.bytes.data(), file.owner);
}

} // namespace tenon
