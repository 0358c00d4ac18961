#pragma once

#include "tenon.h"
#include "tenon/abi.h"

#include <algorithm>
#include <atomic>
#include <chrono>
#include <new>
#include <utility>
#include <vector>

namespace tenon::runtime {

/// The times of the kernels of one call, and in a simulation those of their pieces.
class Profile {
public:
  void start() {
    events.clear();
    pieces.clear();
    origin = Clock::now();
  }

  /// Times a task of `kernel`, which compiled code sets once for all its tasks. Those make one
  /// event if it `joinsTasks`.
  void time(int64_t &kernel, bool joinsTasks, auto run) noexcept {
    constexpr int64_t sameKernel = -1;
    int64_t number = std::exchange(kernel, sameKernel);
    bool continues = number == sameKernel && !events.empty();
    int64_t start = now();
    run();
    if (continues && joinsTasks)
      events.back().end = now();
    else
      record(events, {continues ? events.back().kernel : number, start, now()});
  }

  /// `TenonContext::parallelFor` on the calling thread alone, inside `time`. Every piece gets the
  /// scratch memory of thread 0, which stays in this core's cache as each worker's would in its
  /// own.
  void timePieces(TenonContext *context, TenonTask task, const void *arguments, int64_t count,
                  int64_t grain) noexcept {
    std::atomic_ref status(context->status);
    for (int64_t begin = 0, end = 0; begin < count && status.load() == TENON_ABI_OK; begin = end) {
      end = begin + std::clamp<int64_t>(grain, 1, count - begin);
      int64_t start = now();
      task(context, arguments, begin, end, 0);
      record(pieces, {std::ssize(events), now() - start});
    }
  }

  std::vector<TenonEvent> events;
  std::vector<TenonPiece> pieces;

private:
  using Clock = std::chrono::steady_clock;
  /// A limit is needed, since a model's loop may launch any number of kernels.
  static constexpr size_t mostRecords = 1'000'000;

  template <typename Record> static void record(std::vector<Record> &records, Record next) try {
    if (records.size() < mostRecords)
      records.push_back(next);
  } catch (const std::bad_alloc &) { // The call matters more than its profile.
  }

  int64_t now() const { return std::chrono::nanoseconds(Clock::now() - origin).count(); }

  Clock::time_point origin;
};

} // namespace tenon::runtime
