#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace tenon::runtime {

/// Counts what one call asks for, against a limit.
///
/// Linux grants more memory than it has, and kills the process that then uses it. So there is
/// always a limit.
class MemoryBudget {
public:
  /// 0 stands for most of what the machine, or the process's container, has.
  void setLimit(int64_t bytes) { chosenLimit = bytes; }
  void startCall();

  /// For memory that is freed before the call asks for more.
  bool hasRoomFor(int64_t bytes);
  /// Each returns false, and counts nothing, if that would pass the limit.
  bool take(int64_t bytes);
  /// An arena chunk counts once, at the largest size that this call has asked for.
  bool takeChunk(int64_t chunk, int64_t bytes);

  /// The error message for a failure to allocate `bytes` for `purpose`.
  std::string describeShortage(int64_t bytes, std::string_view purpose) const;
  /// The end of a message, which is empty unless the limit was the cause.
  std::string describeRefusal() const;

private:
  int64_t limit() const;

  int64_t chosenLimit = 0;
  int64_t taken = 0;
  bool hasRefused = false;
  std::vector<int64_t> chunkBytes;
};

} // namespace tenon::runtime
