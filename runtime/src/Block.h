#pragma once

#include <cstddef>
#include <cstdint>
#include <utility>

namespace tenon::runtime {

constexpr int64_t hugePageBytes = int64_t(2) << 20;

/// Maps `bytes` of the file `descriptor` read-only, or of fresh memory if that is -1, on a huge
/// page's boundary, and asks for huge pages. Returns null on failure.
std::byte *mapHuge(int64_t bytes, int descriptor = -1);

/// Whether `TENON_GUARD_PAGES=1` asks that code which runs past a block should crash. It is slow.
bool usesGuardPages();

/// Owned, uninitialised memory on a multiple of `TENON_ALIGNMENT`; on huge pages if it is large.
class Block {
public:
  Block() = default;
  /// The block is empty if there is not enough memory.
  explicit Block(int64_t bytes);
  Block(Block &&other) noexcept { swap(other); }
  Block &operator=(Block other) noexcept {
    swap(other);
    return *this;
  }
  ~Block();

  explicit operator bool() const { return start != nullptr; }
  std::byte *data() const { return start; }
  int64_t size() const { return length; }

private:
  void swap(Block &other) noexcept {
    std::swap(start, other.start);
    std::swap(length, other.length);
  }

  std::byte *start = nullptr;
  int64_t length = 0;
};

/// Rounds `bytes` up by at most a quarter, so that a size which creeps up is seldom reallocated.
int64_t withHeadroom(int64_t bytes);

} // namespace tenon::runtime
