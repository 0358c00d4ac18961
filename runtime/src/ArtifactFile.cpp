#include "ArtifactFile.h"

#include "Block.h"
#include "Descriptor.h"
#include "Failure.h"
#include "tenon/Format.h"
#include "tenon/abi.h"

#include <cerrno>
#include <cstring>
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>

namespace tenon::runtime {
namespace {

using layout::Header;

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

Header readHeader(std::string_view bytes) {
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
  if (bytes.size() < expected)
    fail(TENON_BAD_ARTIFACT, "the file is truncated: it has ", bytes.size(), " of its ", expected,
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
  if (size == 0)
    fail(TENON_BAD_ARTIFACT, "the file is empty");
  std::byte *start = mapHuge(static_cast<int64_t>(size), descriptor);
  if (!start)
    fail(TENON_OUT_OF_MEMORY, "cannot map its ", size, " bytes: ", std::strerror(errno));
  return {reinterpret_cast<char *>(start), [size](void *address) { munmap(address, size); }};
}

} // namespace

ArtifactFile::ArtifactFile(std::string_view bytes, std::shared_ptr<void> owner, bool isMapped)
    : bytes(bytes), owner(std::move(owner)), isMapped(isMapped) {
  Header header = readHeader(bytes);
  manifest = sectionOf(bytes, header.manifest);
  object = sectionOf(bytes, header.object);
  weights = sectionOf(bytes, header.weights);
  if (header.manifestChecksum != layout::checksumOf(manifest))
    refuseAsDamaged("manifest");
  if (header.objectChecksum != layout::checksumOf(object))
    refuseAsDamaged("code");
  // A download that sets the file's size first, and then stops, leaves zeros at the end.
  if (weightsChecksum() == 0)
    refuseAsDamaged("weights");
}

ArtifactFile ArtifactFile::map(const char *path) {
  // Opening a pipe would otherwise wait for its writer.
  Descriptor file(open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK));
  struct stat status;
  if (file.number < 0 || fstat(file.number, &status) != 0)
    fail(TENON_BAD_ARTIFACT, std::strerror(errno));
  if (!S_ISREG(status.st_mode))
    fail(TENON_BAD_ARTIFACT, S_ISDIR(status.st_mode) ? "it is a folder" : "it is no regular file");
  size_t size = status.st_size;
  std::shared_ptr<char> pages = mapPages(size, file.number);
  ArtifactFile mapped({pages.get(), size}, pages, /*isMapped=*/true);
  return mapped.isSmall() ? copy(mapped.bytes) : mapped;
}

ArtifactFile ArtifactFile::copy(std::string_view bytes) {
  std::shared_ptr<char> pages = mapPages(bytes.size(), -1);
  bytes.copy(pages.get(), bytes.size());
  mprotect(pages.get(), bytes.size(), PROT_READ);
  return {{pages.get(), bytes.size()}, pages, /*isMapped=*/false};
}

ArtifactFile ArtifactFile::borrow(std::string_view bytes) {
  if (reinterpret_cast<uintptr_t>(bytes.data()) % TENON_WEIGHTS_ALIGNMENT != 0)
    fail(TENON_MISUSE, "borrowed bytes must start on a multiple of ", TENON_WEIGHTS_ALIGNMENT);
  return {bytes, nullptr, /*isMapped=*/false};
}

uint64_t ArtifactFile::weightsChecksum() const {
  uint64_t stored;
  std::memcpy(&stored, weights.data() + weights.size(), sizeof(stored));
  return stored;
}

void ArtifactFile::verifyWeights() const {
  if (weightsChecksum() != layout::checksumOf(weights))
    refuseAsDamaged("weights");
}

void ArtifactFile::evict() const {
  if (isMapped)
    madvise(owner.get(), bytes.size(), MADV_DONTNEED);
}

} // namespace tenon::runtime
