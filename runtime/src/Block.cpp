#include "Block.h"

#include "tenon/abi.h"

#include <algorithm>
#include <bit>
#include <cstdlib>
#include <sys/mman.h>
#include <unistd.h>

namespace tenon::runtime {

/// Beyond any address space, and far enough from overflow to round up freely.
constexpr int64_t impossibleBytes = int64_t(1) << 60;

static int64_t roundUp(int64_t value, int64_t step) { return (value + step - 1) & -step; }

std::byte *mapHuge(int64_t bytes, int descriptor) {
  int64_t length = roundUp(bytes, getpagesize());
  void *room = mmap(nullptr, length + hugePageBytes, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (room == MAP_FAILED)
    return nullptr;
  auto address = reinterpret_cast<intptr_t>(room);
  int64_t before = roundUp(address, hugePageBytes) - address;
  std::byte *start = static_cast<std::byte *>(room) + before;

  bool isFile = descriptor >= 0;
  if (mmap(start, length, PROT_READ | (isFile ? 0 : PROT_WRITE),
           MAP_PRIVATE | MAP_FIXED | (isFile ? 0 : MAP_ANONYMOUS), descriptor, 0) == MAP_FAILED) {
    munmap(room, length + hugePageBytes);
    return nullptr;
  }
  if (before > 0)
    munmap(room, before);
  munmap(start + length, hugePageBytes - before);
  madvise(start, length, MADV_HUGEPAGE);
  return start;
}

bool usesGuardPages() {
  static const bool isSet = [] {
    const char *setting = std::getenv("TENON_GUARD_PAGES");
    return setting && *setting == '1';
  }();
  return isSet;
}

/// The memory ends at a guard page. Its bytes read as NaNs, or as indices of -1.
static std::byte *mapGuarded(int64_t bytes) {
  int64_t page = getpagesize(), room = roundUp(bytes, page);
  void *pages = mmap(nullptr, room + 2 * page, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (pages == MAP_FAILED)
    return nullptr;
  std::byte *first = static_cast<std::byte *>(pages) + page;
  if (mprotect(first, room, PROT_READ | PROT_WRITE) != 0) {
    munmap(pages, room + 2 * page);
    return nullptr;
  }
  std::fill_n(first, room, std::byte{0xff});
  return first + room - bytes;
}

static void unmapGuarded(std::byte *start, int64_t bytes) {
  int64_t page = getpagesize(), room = roundUp(bytes, page);
  munmap(start + bytes - room - page, room + 2 * page);
}

Block::Block(int64_t bytes) {
  if (bytes < 0 || bytes >= impossibleBytes)
    return;
  bytes = roundUp(std::max<int64_t>(bytes, 1), TENON_ALIGNMENT);
  if (usesGuardPages())
    start = mapGuarded(bytes);
  else if (bytes >= hugePageBytes)
    start = mapHuge(bytes);
  else
    start = static_cast<std::byte *>(std::aligned_alloc(TENON_ALIGNMENT, bytes));
  length = start ? bytes : 0;
}

Block::~Block() {
  if (start && usesGuardPages())
    unmapGuarded(start, length);
  else if (length >= hugePageBytes)
    munmap(start, length);
  else
    std::free(start);
}

int64_t withHeadroom(int64_t bytes) {
  if (bytes < TENON_ALIGNMENT || bytes >= impossibleBytes || usesGuardPages())
    return bytes;
  return roundUp(bytes, static_cast<int64_t>(std::bit_floor(static_cast<uint64_t>(bytes))) / 4);
}

} // namespace tenon::runtime
