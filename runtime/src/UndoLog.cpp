#include "UndoLog.h"

#include <cstring>
#include <new>

namespace tenon::runtime {

int64_t UndoLog::bytesToSave(int64_t elementBytes, int64_t count, int64_t length) {
  int64_t bytes = 0;
  if (__builtin_mul_overflow(count, length * elementBytes + int64_t{sizeof(Run)}, &bytes))
    throw std::bad_alloc();
  return bytes;
}

void UndoLog::save(std::byte *tensor, int64_t elementBytes, std::span<const int64_t> starts,
                   int64_t length) {
  int64_t bytes = length * elementBytes;
  for (int64_t start : starts) {
    Run run{tensor + start * elementBytes, bytes, std::ssize(contents)};
    contents.insert(contents.end(), run.place, run.place + bytes);
    runs.push_back(run);
  }
}

void UndoLog::restore() noexcept {
  // Backwards, as an element that was written twice was saved twice.
  for (; !runs.empty(); runs.pop_back())
    std::memcpy(runs.back().place, &contents[runs.back().offset], runs.back().bytes);
}

void UndoLog::clear() noexcept {
  runs.clear();
  contents.clear();
}

} // namespace tenon::runtime
