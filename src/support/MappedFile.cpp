#include "support/MappedFile.h"

#include "support/Error.h"

#include "llvm/Support/FileSystem.h"
#include "llvm/Support/MemoryBuffer.h"

#include <atomic>
#include <linux/magic.h>
#include <mutex>
#include <sys/mman.h>
#include <sys/vfs.h>

namespace tenon {
namespace {

/// Mapping this much again takes some milliseconds.
constexpr int64_t mostResidentBytes = 1 << 26;

struct Mappings {
  std::mutex lock;
  std::vector<std::weak_ptr<llvm::MemoryBuffer>> buffers;
  int64_t bytesRead = 0;
  std::atomic<bool> areAllOnDisk = true;
};

Mappings &mappings() {
  static Mappings all;
  return all;
}

MappedFile adopt(llvm::ErrorOr<std::unique_ptr<llvm::MemoryBuffer>> opened) {
  if (!opened)
    fail("cannot open it: {0}", opened.getError().message());
  std::shared_ptr<llvm::MemoryBuffer> buffer = std::move(*opened);
  std::scoped_lock guard(mappings().lock);
  if (buffer->getBufferKind() == llvm::MemoryBuffer::MemoryBuffer_MMap)
    mappings().buffers.push_back(buffer);
  return {buffer->getBuffer(), buffer};
}

} // namespace

MappedFile MappedFile::open(StringRef path) {
  check(!llvm::sys::fs::is_directory(path), "it is a folder, not a file");
  // Files without a name that lie in memory are of this kind too.
  if (struct statfs system{}; statfs(path.str().c_str(), &system) != 0 ||
                              system.f_type == TMPFS_MAGIC || !llvm::sys::fs::is_regular_file(path))
    mappings().areAllOnDisk = false;
  return adopt(
      llvm::MemoryBuffer::getFile(path, /*IsText=*/false, /*RequiresNullTerminator=*/false));
}

MappedFile MappedFile::open(int descriptor) {
  return adopt(llvm::MemoryBuffer::getOpenFile(descriptor, "", /*FileSize=*/-1,
                                               /*RequiresNullTerminator=*/false));
}

bool MappedFile::areAllOnDisk() { return mappings().areAllOnDisk; }

void MappedFile::noteRead(int64_t bytes) {
  Mappings &all = mappings();
  std::scoped_lock guard(all.lock);
  if ((all.bytesRead += bytes) < mostResidentBytes)
    return;
  all.bytesRead = 0;
  llvm::erase_if(all.buffers, [](const auto &buffer) { return buffer.expired(); });
  for (const auto &weak : all.buffers)
    if (std::shared_ptr<llvm::MemoryBuffer> buffer = weak.lock())
      // LLVM's own call for this is `posix_madvise`, which glibc ignores.
      madvise(const_cast<char *>(buffer->getBufferStart()), buffer->getBufferSize(), MADV_DONTNEED);
}

} // namespace tenon
