#include "Argsort.h"

#include <algorithm>
#include <atomic>
#include <functional>
#include <new>
#include <vector>

namespace tenon::runtime {
namespace {

/// Tens of microseconds of sorting.
constexpr int64_t keysPerPiece = 4096;
/// A heap of the best keys beats partitioning when it keeps less than this share of a row.
constexpr int64_t heapShare = 16;
/// Tens of milliseconds of sorting. A longer row can be given up halfway.
constexpr int64_t longestUnwatchedRow = 1 << 18;

struct Rows {
  const int64_t *keys;
  int64_t *positions;
  int64_t length, count;
};

using Entry = std::pair<int64_t, int64_t>;

struct Stopped {};

int64_t rowsPerPiece(int64_t length) { return std::max<int64_t>(keysPerPiece / length, 1); }

void sortRow(const Rows &rows, int64_t row, std::vector<Entry> &entries, auto isBefore) {
  for (int64_t position = 0; position < rows.length; ++position)
    entries[position] = {rows.keys[row * rows.length + position], position};
  auto kept = entries.begin() + rows.count;
  if (rows.count < rows.length / heapShare) {
    std::partial_sort(entries.begin(), kept, entries.end(), isBefore);
  } else {
    std::nth_element(entries.begin(), kept, entries.end(), isBefore);
    std::sort(entries.begin(), kept, isBefore);
  }
  for (int64_t rank = 0; rank < rows.count; ++rank)
    rows.positions[row * rows.count + rank] = entries[rank].second;
}

void sortRows(TenonContext *context, const void *arguments, int64_t begin, int64_t end, int64_t) {
  const Rows &rows = *static_cast<const Rows *>(arguments);
  auto isBeforeUnlessStopped = [context](const Entry &a, const Entry &b) {
    if (std::atomic_ref(context->status).load(std::memory_order_relaxed) != TENON_ABI_OK)
      throw Stopped();
    return a < b;
  };
  try {
    std::vector<Entry> entries(rows.length);
    for (int64_t row = begin; row < end; ++row)
      rows.length > longestUnwatchedRow ? sortRow(rows, row, entries, isBeforeUnlessStopped)
                                        : sortRow(rows, row, entries, std::less());
  } catch (const Stopped &) { // The status says why.
  } catch (const std::bad_alloc &) {
    context->fail(context, TENON_ABI_OUT_OF_MEMORY, "there is no memory to sort \0 values",
                  &rows.length, 1);
  }
}

} // namespace

void argsortRows(TenonContext *context, const int64_t *keys, int64_t *positions, int64_t rows,
                 int64_t length, int64_t count) {
  if (count > length) {
    int64_t values[] = {count, length};
    return context->fail(context, TENON_ABI_CHECK_FAILED, "cannot select \0 of \0 values", values,
                         2);
  }
  Rows arguments{keys, positions, length, count};
  if (count > 0)
    context->parallelFor(context, sortRows, &arguments, rows, rowsPerPiece(length));
}

int64_t argsortScratchBytes(int64_t threads, int64_t rows, int64_t length) {
  if (rows == 0 || length == 0)
    return 0;
  int64_t pieces = (rows - 1) / rowsPerPiece(length) + 1, bytes;
  int64_t bytesPerKey = std::min(threads, pieces) * int64_t{sizeof(Entry)};
  return __builtin_mul_overflow(length, bytesPerKey, &bytes) ? -1 : bytes;
}

} // namespace tenon::runtime
