#include "MemoryBudget.h"

#include "Failure.h"
#include "Host.h"

#include <algorithm>
#include <atomic>

namespace tenon::runtime {
namespace {

/// The rest is left for the weights, the inputs and the program itself.
constexpr int64_t usualPercent = 90;

int64_t usualLimit() {
  // The guard of a static would stay locked in a child that is forked meanwhile.
  static constinit std::atomic<int64_t> known = 0;
  if (known == 0)
    known = usableMemory() / 100 * usualPercent;
  return known;
}

} // namespace

int64_t MemoryBudget::limit() const { return chosenLimit > 0 ? chosenLimit : usualLimit(); }

void MemoryBudget::startCall() {
  taken = 0;
  hasRefused = false;
  chunkBytes.clear();
}

bool MemoryBudget::hasRoomFor(int64_t bytes) {
  hasRefused = bytes < 0 || bytes > limit() - taken;
  return !hasRefused;
}

bool MemoryBudget::take(int64_t bytes) {
  if (!hasRoomFor(bytes))
    return false;
  taken += bytes;
  return true;
}

bool MemoryBudget::takeChunk(int64_t chunk, int64_t bytes) {
  if (chunk >= std::ssize(chunkBytes))
    chunkBytes.resize(chunk + 1);
  int64_t &most = chunkBytes[chunk];
  if (bytes < 0 || !take(std::max(bytes, most) - most))
    return false;
  most = std::max(bytes, most);
  return true;
}

std::string MemoryBudget::describeShortage(int64_t bytes, std::string_view purpose) const {
  if (bytes < 0)
    return join("out of memory: the size of ", purpose, " overflows");
  return join("out of memory: cannot allocate ", bytes, " bytes for ", purpose, describeRefusal());
}

std::string MemoryBudget::describeRefusal() const {
  if (!hasRefused)
    return "";
  return join(": the call has taken ", taken, " bytes, and its memory limit is ", limit(),
              chosenLimit > 0 ? ""
                              : join(" (", usualPercent,
                                     "% of the machine's memory, or of its control group's)"));
}

} // namespace tenon::runtime
