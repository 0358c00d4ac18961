#include "ArtifactFile.h"

#include "Block.h"
#include "Descriptor.h"
#include "Failure.h"
#include "Host.h"
#include "ThreadPool.h"
#include "tenon/Format.h"
#include "tenon/abi.h"

#include <algorithm>
#include <cerrno>
#include <cstring>
#include <fcntl.h>
#include <strings.h>
#include <sys/mman.h>
#include <sys/stat.h>

namespace tenon::runtime {
namespace {

using layout::Header;

/// Weights of this size take only a few milliseconds to read.
constexpr size_t mostSmallBytes = size_t{16} << 20;

[[noreturn]] void refuseAsDamaged(std::string_view part) {
  fail(TENON_BAD_ARTIFACT, "the file is damaged, in its ", part, "; copy or compile it again");
}

void checkVersion(const Header &header, std::string_view kind, uint32_t found, uint32_t known) {
  if (found <= known)
    return;
  std::string_view producer(header.producer.data(),
                            strnlen(header.producer.data(), header.producer.size()));
  fail(TENON_UNSUPPORTED, "it was written by Tenon ", producer, " in ", kind, " version ", found,
       ", and Tenon ", tenonVersion(), " reads versions up to ", known,
       "; update Tenon, or compile the model again");
}

/// `bytes` are the start of a file of `size` bytes.
Header readHeader(std::string_view bytes, size_t size) {
  if (size == 0)
    fail(TENON_BAD_ARTIFACT, "the file is empty");
  if (!bytes.starts_with({layout::magic.data(), layout::magic.size()}))
    fail(TENON_BAD_ARTIFACT, "it is not a compiled Tenon model; make one with 'tenon compile'");
  Header header;
  if (bytes.size() < sizeof(header))
    fail(TENON_BAD_ARTIFACT, "the file is truncated: it ends after ", bytes.size(), " bytes");
  std::memcpy(&header, bytes.data(), sizeof(header));
  // A later format may keep its checksum elsewhere.
  checkVersion(header, "format", header.version, layout::version);
  if (header.headerChecksum != layout::checksumOf(header))
    refuseAsDamaged("header");
  checkVersion(header, "ABI", header.abiVersion, TENON_ABI_VERSION);

  uint64_t expected = header.weights.offset + header.weights.size + sizeof(uint64_t);
  if (size < expected)
    fail(TENON_BAD_ARTIFACT, "the file is truncated: it has ", size, " of its ", expected,
         " bytes; copy or compile it again");
  if (header.weights.offset % layout::weightAlignment != 0)
    refuseAsDamaged("header");
  return header;
}

std::string_view sectionOf(std::string_view bytes, layout::Section section) {
  size_t room = bytes.size() - sizeof(uint64_t);
  if (section.offset > room || section.size > room - section.offset)
    refuseAsDamaged("header");
  return bytes.substr(section.offset, section.size);
}

/// Of the file `descriptor`, or of fresh memory if that is -1.
std::shared_ptr<char> mapPages(size_t size, int descriptor) {
  std::byte *start = mapHuge(static_cast<int64_t>(size), descriptor);
  if (!start)
    fail(TENON_OUT_OF_MEMORY, "cannot map its ", size, " bytes: ", std::strerror(errno));
  return {reinterpret_cast<char *>(start), [size](void *address) { munmap(address, size); }};
}

/// Users expect a file such as `model.onnx` to hold only data, so no code is loaded from one.
void refuseNameOfData(std::string_view path) {
  for (std::string_view suffix : {".onnx", ".mlir", ".mlirbc"})
    if (path.size() >= suffix.size() &&
        strncasecmp(&path[path.size() - suffix.size()], suffix.data(), suffix.size()) == 0)
      fail(TENON_BAD_ARTIFACT, "its name ends in ", suffix, ", but it is a compiled model, which ",
           "can run any code; if you trust it, give it a name that ends in .tenon");
}

/// A regular file with a valid header.
struct OpenFile {
  // Opening a pipe would otherwise wait for its writer.
  explicit OpenFile(const char *path) : descriptor(open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK)) {
    if (descriptor.number < 0 || fstat(descriptor.number, &status) != 0)
      fail(TENON_BAD_ARTIFACT, std::strerror(errno));
    if (!S_ISREG(status.st_mode))
      fail(TENON_BAD_ARTIFACT,
           S_ISDIR(status.st_mode) ? "it is a folder" : "it is no regular file");
    std::string start(std::min(size(), sizeof(Header)), '\0');
    check(read(start.data(), 0, start.size()));
    header = readHeader(start, size());
    refuseNameOfData(path);
  }

  size_t size() const { return status.st_size; }

  /// Returns 0, or the number of the error.
  int read(char *into, size_t from, size_t to) const {
    while (from < to) {
      ssize_t count = pread(descriptor.number, into + from, to - from, static_cast<off_t>(from));
      if (count > 0)
        from += count;
      else if (count == 0 || errno != EINTR)
        return count == 0 ? ENODATA : errno;
    }
    return 0;
  }

  /// Fails if `error`, a result of `read`, is not 0.
  static void check(int error) {
    if (error == ENODATA)
      fail(TENON_BAD_ARTIFACT, "the file was truncated while it was being read; load it again");
    if (error != 0)
      fail(TENON_BAD_ARTIFACT, std::strerror(error));
  }

  Descriptor descriptor;
  struct stat status;
  Header header;
};

/// Threads read a file a huge page at a time. The checksum must see the weights in order, so each
/// thread waits for its turn, and then adds its page while that is still in its cache.
class Reading {
public:
  Reading(const OpenFile &file, char *into) : file(file), into(into) {
    XXH3_INITSTATE(&state);
    XXH3_64bits_reset(&state);
  }

  /// Returns the checksum of the weights.
  uint64_t run(ThreadPool &pool) {
    TenonContext context{};
    Reading *self = this;
    auto task = [](TenonContext *, const void *reading, int64_t, int64_t, int64_t) {
      (*static_cast<Reading *const *>(reading))->readPages();
    };
    int64_t pages = static_cast<int64_t>(file.size()) / hugePageBytes + 1;
    pool.run(&context, task, static_cast<const void *>(&self),
             std::min({pool.threads(), pages, mostThreads}), 1);
    OpenFile::check(error);
    return XXH3_64bits_digest(&state);
  }

private:
  /// The checksum is several times as fast as reading, and more threads would only wait for it.
  static constexpr int64_t mostThreads = 8;

  void readPages() {
    auto [first, count] = file.header.weights;
    for (size_t from; (from = taken.fetch_add(hugePageBytes)) < file.size();) {
      size_t to = std::min<size_t>(from + hugePageBytes, file.size());
      if (int cause = error ? 0 : file.read(into, from, to))
        error = cause;
      for (size_t seen; (seen = hashed.load()) != from;)
        hashed.wait(seen);
      size_t begin = std::max<size_t>(from, first), end = std::min<size_t>(to, first + count);
      if (begin < end)
        XXH3_64bits_update(&state, into + begin, end - begin);
      hashed = to;
      hashed.notify_all();
    }
  }

  XXH3_state_t state;
  const OpenFile &file;
  char *into;
  std::atomic<size_t> taken = 0, hashed = 0;
  std::atomic<int> error = 0;
};

} // namespace

ArtifactFile::ArtifactFile(std::string_view bytes, std::shared_ptr<void> owner)
    : bytes(bytes), owner(std::move(owner)) {
  Header header = readHeader(bytes, bytes.size());
  manifest = sectionOf(bytes, header.manifest);
  object = sectionOf(bytes, header.object);
  weights = sectionOf(bytes, header.weights);
  if (header.manifestChecksum != layout::checksumOf(manifest))
    refuseAsDamaged("manifest");
  if (header.objectChecksum != layout::checksumOf(object))
    refuseAsDamaged("code");
  // A download that sets the file's size first, and then stops, leaves zeros at the end.
  if (storedChecksum() == 0)
    refuseAsDamaged("weights");
}

ArtifactFile ArtifactFile::read(const char *path, ThreadPool &pool) {
  OpenFile file(path);
  // Linux would grant the memory, and kill the process when it is used.
  if (int64_t usable = usableMemory(); file.status.st_size > usable)
    fail(TENON_OUT_OF_MEMORY, "out of memory: it has ", file.size(), " bytes, and the process may ",
         "use ", usable, "; to map it instead, set mapWeights, or in Python copy_weights=False");
  std::shared_ptr<char> pages = mapPages(file.size(), -1);
  uint64_t checksum = Reading(file, pages.get()).run(pool);
  mprotect(pages.get(), file.size(), PROT_READ);
  ArtifactFile whole({pages.get(), file.size()}, pages);
  whole.compareWeights(checksum);
  return whole;
}

ArtifactFile ArtifactFile::map(const char *path, bool verifiesWeights) {
  OpenFile file(path);
  std::shared_ptr<char> pages = mapPages(file.size(), file.descriptor.number);
  ArtifactFile mapped({pages.get(), file.size()}, pages);
  if (mapped.weights.size() <= mostSmallBytes)
    return copy(mapped.bytes);
  if (verifiesWeights)
    mapped.compareWeights(layout::checksumOf(mapped.weights));
  return mapped;
}

ArtifactFile ArtifactFile::copy(std::string_view bytes) {
  readHeader(bytes, bytes.size());
  std::shared_ptr<char> pages = mapPages(bytes.size(), -1);
  bytes.copy(pages.get(), bytes.size());
  mprotect(pages.get(), bytes.size(), PROT_READ);
  ArtifactFile whole({pages.get(), bytes.size()}, pages);
  whole.compareWeights(layout::checksumOf(whole.weights));
  return whole;
}

ArtifactFile ArtifactFile::borrow(std::string_view bytes) {
  if (reinterpret_cast<uintptr_t>(bytes.data()) % TENON_WEIGHTS_ALIGNMENT != 0)
    fail(TENON_MISUSE, "borrowed bytes must start on a multiple of ", TENON_WEIGHTS_ALIGNMENT);
  ArtifactFile whole(bytes, nullptr);
  whole.compareWeights(layout::checksumOf(whole.weights));
  return whole;
}

uint64_t ArtifactFile::storedChecksum() const {
  uint64_t stored;
  std::memcpy(&stored, weights.data() + weights.size(), sizeof(stored));
  return stored;
}

void ArtifactFile::compareWeights(uint64_t checksum) const {
  if (checksum != storedChecksum())
    refuseAsDamaged("weights");
}

} // namespace tenon::runtime
