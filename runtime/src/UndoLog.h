#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

namespace tenon::runtime {

/// What a call has overwritten in state, so that a failure can put it back.
class UndoLog {
public:
  /// Copies `length` elements of `tensor` from each of the positions `starts`. It may throw
  /// `std::bad_alloc`.
  void save(std::byte *tensor, int64_t elementBytes, std::span<const int64_t> starts,
            int64_t length);
  /// The number of bytes that `save` adds to the log.
  static int64_t bytesToSave(int64_t elementBytes, int64_t count, int64_t length);
  void restore() noexcept;
  void clear() noexcept;

private:
  struct Run {
    std::byte *place;
    int64_t bytes;
    /// In `contents`.
    int64_t offset;
  };

  std::vector<Run> runs;
  std::vector<std::byte> contents;
};

} // namespace tenon::runtime
