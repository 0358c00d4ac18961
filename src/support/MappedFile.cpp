#include "support/MappedFile.h"

#include "support/Error.h"

#include "llvm/Support/FileSystem.h"
#include "llvm/Support/MemoryBuffer.h"

namespace tenon {

MappedFile MappedFile::open(StringRef path) {
  check(!llvm::sys::fs::is_directory(path), "it is a folder, not a file");
  auto buffer = llvm::MemoryBuffer::getFile(path, /*IsText=*/false,
                                            /*RequiresNullTerminator=*/false);
  if (!buffer)
    fail("cannot open it: {0}", buffer.getError().message());
  StringRef bytes = (*buffer)->getBuffer();
  return {bytes, std::move(*buffer)};
}

} // namespace tenon
