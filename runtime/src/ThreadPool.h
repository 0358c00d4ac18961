#pragma once

#include "tenon/abi.h"

#include <atomic>
#include <memory>
#include <thread>
#include <vector>

namespace tenon::runtime {

/// Runs the pieces of one kernel at a time on the calling thread and its workers.
///
/// Each thread has a lane with a range of pieces. It takes them from the front, and then moves the
/// back half of another lane into its own. So nobody waits for a thread that has not started.
class ThreadPool {
public:
  explicit ThreadPool(int64_t threads);
  ~ThreadPool();

  /// The process's pool of this size. Two pools would spin on each other's cores. In a forked
  /// child, it starts new workers when it first needs them.
  static std::shared_ptr<ThreadPool> shared(int64_t threads);

  int64_t threads() const { return std::ssize(lanes); }

  /// `TenonContext::parallelFor`. While the pool serves another caller, this one works alone.
  void run(TenonContext *context, TenonTask task, const void *arguments, int64_t count,
           int64_t grain);

private:
  /// Two cache lines, as x86 prefetches them in pairs.
  static constexpr size_t separation = 128;

  struct Job {
    TenonContext *context;
    TenonTask task;
    const void *arguments;
    int64_t first, count, grain;

    void runPiece(int64_t piece, int64_t thread) const;
  };

  struct alignas(uint64_t) Range {
    uint32_t begin, end;
    bool empty() const { return begin == end; }
  };

  /// One cache line carries all that a worker needs to start. `job` may be read only by a thread
  /// with a piece that is not yet counted as finished, since the next job cannot start before.
  struct alignas(separation) Lane {
    std::atomic<Range> range;
    Job job;
  };

  struct Registry;

  void startWorkers();
  void restartWorkers() noexcept;
  void forgetWorkers();
  void share(const Job &job, int64_t pieces);
  int64_t runOwnPieces(int64_t thread);
  int64_t runStolenPieces(int64_t thread);
  bool steal(int64_t thread);
  void work(int64_t thread);
  void waitForPieces(int64_t thread);
  void wakeWorkers();
  void stopWorkers();

  std::vector<Lane> lanes;
  /// Null after a fork.
  std::unique_ptr<std::vector<std::thread>> workers;

  alignas(separation) std::atomic<bool> busy = false;
  /// The pieces that workers have taken and finished, since the pool was made.
  int64_t delegated = 0;
  alignas(separation) std::atomic<int64_t> finished = 0;

  alignas(separation) std::atomic<bool> anyAsleep = false;
  std::atomic<bool> stopping = false;
  std::atomic<int32_t> alarm = 0;
};

} // namespace tenon::runtime
