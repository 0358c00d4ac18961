#pragma once

#include "Topology.h"
#include "tenon/abi.h"

#include <array>
#include <atomic>
#include <memory>
#include <thread>

namespace tenon::runtime {

/// Runs the pieces of kernels on their calling threads and on shared workers.
///
/// A caller puts its job into a free slot, where each thread has a lane with a range of pieces.
/// A thread takes pieces from the front of its lane, and then steals the back half of another lane,
/// so nobody waits for a thread that has not started. Workers go round the slots, and stay with a
/// job until it has nothing left to steal. Slots share nothing that a launch writes.
class ThreadPool {
public:
  ThreadPool(const Topology &topology, int64_t threads);
  ~ThreadPool();

  /// The process's pool of this size, made from `topology` if there is none. Two pools would spin
  /// on each other's cores. In a forked child, it starts new workers when it first needs them.
  static std::shared_ptr<ThreadPool> shared(const Topology &topology, int64_t threads);

  /// The workers and one caller.
  int64_t threads() const { return std::ssize(slots.front().lanes); }

  /// `TenonContext::parallelFor`, from any number of threads. A caller that finds no free slot
  /// works alone, and looks again after each piece.
  void run(TenonContext *context, TenonTask task, const void *arguments, int64_t count,
           int64_t grain);

private:
  /// Two cache lines, as x86 prefetches them in pairs.
  static constexpr size_t separation = 128;
  /// So many jobs keep the workers busy, and each further one is another lane for them to poll.
  static constexpr int64_t mostSlots = 8;

  struct Job {
    TenonContext *context;
    TenonTask task;
    const void *arguments;
    int64_t first, count, grain;
    /// The caller's. Workers adopt them, or a result would depend on which thread computed it.
    uint32_t floatModes = 0;
    uint32_t usedLanes = 0;

    void runPiece(int64_t piece, int64_t lane) const;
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
  static_assert(sizeof(Range) + sizeof(Job) <= separation / 2);

  /// Holds one caller's job. Lane 0 is the caller's, and a task gets its lane's number as `thread`.
  struct Slot {
    bool claim();
    void distribute(Job job, int64_t pieces);
    /// These return the number of pieces that they have run.
    int64_t runOwnPieces(int64_t lane);
    int64_t runStolenPieces(int64_t lane);
    bool steal(int64_t thief, int64_t victim);

    std::vector<Lane> lanes;
    alignas(separation) std::atomic<bool> busy = false;
    /// The pieces that workers have taken, and those that they have finished, over all jobs.
    int64_t delegated = 0;
    alignas(separation) std::atomic<int64_t> finished = 0;
  };

  /// A worker's lane in each slot.
  using OwnLanes = std::array<int64_t, mostSlots>;

  struct Registry;

  void startWorkers();
  void restartWorkers() noexcept;
  void forgetWorkers();
  Slot *claimSlot();
  void share(Slot &slot, const Job &job, int64_t pieces);
  OwnLanes lanesOf(int64_t thread) const;
  void work(int64_t thread);
  void waitForPieces(const OwnLanes &own);
  void wakeWorkers();
  void stopWorkers();

  std::array<Slot, mostSlots> slots;
  /// For each thread, `Topology::cpusOfThread`.
  std::vector<std::vector<int>> cpus;
  /// Null after a fork.
  std::unique_ptr<std::vector<std::thread>> workers;

  // Every thread reads these, and they seldom change.
  alignas(separation) int64_t slotCount;
  /// The slots that workers poll. It grows when callers first meet, so one caller pays for one.
  std::atomic<int64_t> openSlots = 1;
  std::atomic<bool> lacksWorkers = false;
  std::atomic<bool> anyAsleep = false;
  std::atomic<bool> stopping = false;
  std::atomic<int32_t> alarm = 0;
};

} // namespace tenon::runtime
