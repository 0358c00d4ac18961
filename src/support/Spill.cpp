#include "support/Spill.h"

#include "support/MappedFile.h"

#include "llvm/ADT/SmallString.h"
#include "llvm/Support/FileSystem.h"
#include "llvm/Support/raw_ostream.h"

namespace tenon {

/// A process can have only some ten thousand mappings.
static constexpr int64_t smallestSpilled = 1 << 18;

Array spill(const Array &array) {
  if (array.bytes() < smallestSpilled || !MappedFile::areAllOnDisk())
    return array;
  int descriptor = -1;
  llvm::SmallString<128> path;
  if (llvm::sys::fs::createTemporaryFile("tenon", "weight", descriptor, path))
    return array;
  llvm::raw_fd_ostream stream(descriptor, /*shouldClose=*/true, /*unbuffered=*/true);
  if (llvm::sys::fs::remove(path))
    return array;
  stream.write(array.data(), array.bytes());
  if (stream.has_error()) {
    stream.clear_error();
    return array;
  }
  MappedFile file = MappedFile::open(descriptor);
  return Array::borrow(array.dtype(), array.shape(), file.bytes.data(), file.owner);
}

} // namespace tenon
