#include "Argsort.h"

#include <algorithm>
#include <array>
#include <atomic>
#include <bit>
#include <memory>
#include <new>
#include <numeric>
#include <span>
#include <utility>

namespace tenon::runtime {
namespace {

/// Tens of microseconds of sorting.
constexpr int64_t keysPerPiece = 4096;
/// About a millisecond of a pass over a row. After each, the call can be given up.
constexpr size_t keysBetweenChecks = 1 << 18;
/// Up to this count, the best keys so far are kept in order by insertion.
constexpr size_t mostInserted = 16;
/// Below this, clearing and summing a radix sort's counters takes longer than comparisons do.
constexpr size_t shortestRadixSort = 48;
constexpr int digitBits = 8;
/// The leading bits that one round of sorting looks at. They are all that an f32 key has.
constexpr int roundBits = 32;

struct Rows {
  const int64_t *keys;
  int64_t *positions;
  int64_t length, count;
};

struct Stopped {};

/// Positions in a row. While they are sorted, each has its key's leading bits above it.
using Words = std::span<uint64_t>;

int64_t rowsPerPiece(int64_t length) { return std::max<int64_t>(keysPerPiece / length, 1); }

class RowSorter {
public:
  RowSorter(TenonContext &context, size_t length, size_t count)
      : context(context), length(length), count(count),
        capacity(count <= mostInserted ? 0 : std::min(length, 2 * count)),
        memory(std::make_unique_for_overwrite<uint64_t[]>(2 * capacity)) {}

  void sortRow(const int64_t *row, int64_t *positions) {
    keys = row;
    if (count <= mostInserted)
      return insertSmallest(positions);
    Words words(memory.get(), capacity);
    if (capacity == length)
      std::iota(words.begin(), words.end(), 0);
    else if (size_t found = collectCandidates(words); found < capacity)
      words = words.first(found);
    else
      collectSmallest(words = words.first(count));
    sortByKey(words);
    std::ranges::copy(words.first(count), positions);
  }

private:
  void forEach(size_t end, auto step) const {
    for (size_t begin = 0; begin < end; begin += keysBetweenChecks) {
      if (std::atomic_ref(context.status).load(std::memory_order_relaxed) != TENON_ABI_OK)
        throw Stopped();
      for (size_t index = begin, stop = std::min(end, begin + keysBetweenChecks); index < stop;)
        step(index++);
    }
  }

  void insertSmallest(int64_t *positions) const {
    std::array<int64_t, mostInserted> best{};
    size_t last = count - 1;
    forEach(length, [&, row = keys](size_t position) {
      int64_t key = row[position];
      if (position > last && key >= best[last])
        return;
      size_t rank = std::min(position, last);
      for (; rank > 0 && key < best[rank - 1]; --rank) {
        best[rank] = best[rank - 1];
        positions[rank] = positions[rank - 1];
      }
      best[rank] = key;
      positions[rank] = static_cast<int64_t>(position);
    });
  }

  /// Deals the keys to `capacity` groups, whose least keys give a bound on the `count` smallest.
  /// Writes the positions within that bound, about 1.4 for each that is wanted, and gives their
  /// number. If that is `capacity` or more, some were not written.
  size_t collectCandidates(Words words) const {
    std::span least(reinterpret_cast<int64_t *>(memory.get() + capacity), capacity);
    std::copy_n(keys, capacity, least.begin());
    forEach(length / capacity - 1, [&](size_t round) {
      const int64_t *hand = keys + (round + 1) * capacity;
      for (size_t group = 0; group < least.size(); ++group) {
        // Choosing by an index takes no branch, which would often be mispredicted.
        int64_t both[] = {least[group], hand[group]};
        least[group] = both[both[1] < both[0]];
      }
    });
    std::ranges::nth_element(least, least.begin() + static_cast<ptrdiff_t>(count) - 1);
    size_t found = 0;
    forEach(length, [&, row = keys, bound = least[count - 1]](size_t position) {
      words[std::min(found, words.size() - 1)] = position;
      found += row[position] <= bound;
    });
    return found;
  }

  /// The largest of the `count` smallest keys, and how many of those equal it. Keys under the
  /// threshold go into a buffer, which is halved whenever it is full. That is linear in any order.
  std::pair<int64_t, size_t> findThreshold() const {
    std::span buffer(reinterpret_cast<int64_t *>(memory.get()), capacity);
    std::copy_n(keys, capacity, buffer.begin());
    size_t size = capacity;
    auto halve = [&] {
      std::ranges::nth_element(buffer.first(std::exchange(size, count)),
                               buffer.begin() + count - 1);
      return buffer[count - 1];
    };
    int64_t threshold = halve();
    forEach(length - capacity, [&, rest = keys + capacity](size_t index) {
      if (rest[index] >= threshold)
        return;
      buffer[size++] = rest[index];
      if (size == capacity)
        threshold = halve();
    });
    threshold = halve();
    return {threshold, std::ranges::count(buffer.first(count), threshold)};
  }

  /// The positions of the smallest keys, in rising order of position.
  void collectSmallest(Words words) const {
    auto [threshold, ties] = findThreshold();
    uint64_t *next = words.data();
    forEach(length, [&, row = keys](size_t position) {
      if (row[position] > threshold || (row[position] == threshold && ties == 0))
        return;
      ties -= row[position] == threshold;
      *next++ = position;
    });
  }

  /// Stable, by the bits from `low` up to `high`, least significant digit first.
  void radixSort(Words words, int low, int high) const {
    uint64_t *from = words.data(), *to = memory.get() + capacity;
    for (int shift = low; shift < high; shift += digitBits) {
      std::array<size_t, 1 << digitBits> starts{};
      auto digitAt = [=](size_t index) { return (from[index] >> shift) % (1 << digitBits); };
      forEach(words.size(), [&](size_t index) { ++starts[digitAt(index)]; });
      std::exclusive_scan(starts.begin(), starts.end(), starts.begin(), size_t{0});
      forEach(words.size(), [&](size_t index) { to[starts[digitAt(index)]++] = from[index]; });
      std::swap(from, to);
    }
    if (from != words.data())
      std::copy_n(from, words.size(), words.begin());
  }

  /// Sorts rising positions by the leading bits in which their keys differ, and then each run that
  /// agrees in those by the rest.
  void sortByKey(Words words) const {
    auto keyAt = [this](uint64_t position) { return keys[position]; };
    if (std::ranges::is_sorted(words, {}, keyAt))
      return;
    auto [first, last] = std::ranges::minmax(words, {}, keyAt);
    auto offsetOf = [&, least = static_cast<uint64_t>(keys[first])](uint64_t position) {
      return static_cast<uint64_t>(keys[position]) - least;
    };
    int positionBits = 64 - std::countl_zero(length);
    int keyBits = 64 - std::countl_zero(offsetOf(last));
    int dropped = std::max(keyBits - std::min(roundBits, 64 - positionBits), 0);
    for (uint64_t &word : words)
      word |= offsetOf(word) >> dropped << positionBits;
    if (words.size() < shortestRadixSort)
      std::ranges::sort(words);
    else
      radixSort(words, positionBits, positionBits + keyBits - dropped);

    for (size_t begin = 0, end = 0; begin < words.size(); begin = end) {
      uint64_t leading = words[begin] >> positionBits;
      for (; end < words.size() && words[end] >> positionBits == leading; ++end)
        words[end] ^= leading << positionBits;
      if (dropped > 0 && end - begin > 1)
        sortByKey(words.subspan(begin, end - begin));
    }
  }

  TenonContext &context;
  size_t length, count;
  /// `memory` has two arrays of this size.
  size_t capacity;
  std::unique_ptr<uint64_t[]> memory;
  const int64_t *keys = nullptr;
};

void sortRows(TenonContext *context, const void *arguments, int64_t begin, int64_t end, int64_t) {
  const Rows &rows = *static_cast<const Rows *>(arguments);
  try {
    RowSorter sorter(*context, rows.length, rows.count);
    for (int64_t row = begin; row < end; ++row)
      sorter.sortRow(rows.keys + row * rows.length, rows.positions + row * rows.count);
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
  int64_t bytesPerKey = std::min(threads, pieces) * int64_t{2 * sizeof(uint64_t)};
  return __builtin_mul_overflow(length, bytesPerKey, &bytes) ? -1 : bytes;
}

} // namespace tenon::runtime
