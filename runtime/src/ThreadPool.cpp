#include "ThreadPool.h"

#include "FloatModes.h"
#include "SignalsBlocked.h"

#include <algorithm>
#include <bit>
#include <chrono>
#include <limits>
#include <map>
#include <mutex>
#include <pthread.h>

namespace tenon::runtime {
namespace {

using namespace std::chrono_literals;
using Clock = std::chrono::steady_clock;
constexpr auto relaxed = std::memory_order_relaxed;
constexpr auto acquire = std::memory_order_acquire;
constexpr auto release = std::memory_order_release;

/// About the cost of waking a thread. Spinning for longer starves others on a crowded machine.
constexpr auto spinTime = 50us;
/// Covers a model's serial kernels, and the caller's own work between two calls.
constexpr auto yieldTime = 2ms;
constexpr int spinsPerClockReading = 64;

void relax() {
#if defined(__x86_64__)
  __builtin_ia32_pause();
#elif defined(__aarch64__)
  asm volatile("isb");
#endif
}

bool spinUntil(auto isReady) {
  Clock::time_point deadline;
  for (bool first = true;; first = false) {
    for (int spin = 0; spin < spinsPerClockReading; ++spin) {
      if (isReady())
        return true;
      relax();
    }
    if (first)
      deadline = Clock::now() + spinTime;
    else if (Clock::now() > deadline)
      return false;
  }
}

bool yieldUntil(auto isReady) {
  for (auto deadline = Clock::now() + yieldTime; !isReady(); std::this_thread::yield())
    if (Clock::now() > deadline)
      return false;
  return true;
}

bool hasStopped(TenonContext *context) {
  return std::atomic_ref(context->status).load(relaxed) != TENON_ABI_OK;
}

} // namespace

/// The shared pools. A forked child finds it unlocked, and its pools without workers.
struct ThreadPool::Registry {
  /// Never destroyed, as a thread may fork while the process exits.
  static Registry &instance() {
    static Registry *registry = [] {
      pthread_atfork([] { instance().mutex.lock(); }, [] { instance().mutex.unlock(); },
                     [] { instance().enterChild(); });
      return new Registry;
    }();
    return *registry;
  }

  void enterChild() {
    for (auto &[threads, known] : pools)
      if (std::shared_ptr<ThreadPool> pool = known.lock())
        pool->forgetWorkers();
    mutex.unlock();
  }

  std::mutex mutex;
  std::map<int64_t, std::weak_ptr<ThreadPool>> pools;
};

ThreadPool::ThreadPool(const Topology &topology, int64_t threads)
    : slotCount(int64_t(std::bit_floor(uint64_t(std::clamp<int64_t>(threads - 1, 1, mostSlots))))) {
  for (int64_t slot = 0; slot < slotCount; ++slot)
    slots[slot].lanes = std::vector<Lane>(threads);
  for (int64_t thread = 0; thread < threads; ++thread)
    cpus.push_back(topology.cpusOfThread(thread, threads));
  try {
    startWorkers();
  } catch (...) {
    stopWorkers();
    throw;
  }
}

ThreadPool::~ThreadPool() { stopWorkers(); }

std::shared_ptr<ThreadPool> ThreadPool::shared(const Topology &topology, int64_t threads) {
  Registry &registry = Registry::instance();
  std::lock_guard lock(registry.mutex);
  std::shared_ptr<ThreadPool> pool = registry.pools[threads].lock();
  if (!pool)
    registry.pools[threads] = pool = std::make_shared<ThreadPool>(topology, threads);
  return pool;
}

void ThreadPool::startWorkers() {
  SignalsBlocked blocked;
  workers = std::make_unique<std::vector<std::thread>>();
  for (int64_t thread = 1; thread < threads(); ++thread)
    workers->emplace_back([this, thread] { work(thread); });
}

void ThreadPool::restartWorkers() noexcept try {
  startWorkers();
} catch (const std::exception &) { // The lanes of missing workers are stolen.
}

/// The parent may have been in the middle of jobs.
void ThreadPool::forgetWorkers() {
  // They can be neither joined nor destroyed.
  static_cast<void>(workers.release());
  lacksWorkers.store(true);
  for (Slot &slot : slots) {
    for (Lane &lane : slot.lanes)
      lane.range.store({});
    slot.delegated = 0;
    slot.finished.store(0);
    slot.busy.store(false);
  }
}

void ThreadPool::Job::runPiece(int64_t piece, int64_t lane) const {
  int64_t begin = first + piece * grain;
  if (!hasStopped(context))
    task(context, arguments, begin, begin + std::min(grain, count - begin), lane);
}

bool ThreadPool::Slot::claim() { return !busy.load(relaxed) && !busy.exchange(true, acquire); }

void ThreadPool::Slot::distribute(Job job, int64_t pieces) {
  // The same split for the same count keeps a thread on the rows that it wrote in the last kernel.
  int64_t used = std::min<int64_t>(std::ssize(lanes), pieces);
  auto boundary = [&](int64_t lane) { return uint32_t((pieces * lane + used - 1) / used); };
  job.floatModes = floatModes();
  job.usedLanes = uint32_t(used);
  for (int64_t lane = 0; lane < used; ++lane) {
    lanes[lane].job = job;
    lanes[lane].range.store({boundary(lane), boundary(lane + 1)}, release);
  }
}

int64_t ThreadPool::Slot::runOwnPieces(int64_t lane) {
  Lane &own = lanes[lane];
  int64_t done = 0;
  for (Range range = own.range.load(relaxed); !range.empty();) {
    if (!own.range.compare_exchange_weak(range, {range.begin + 1, range.end}, acquire, relaxed))
      continue;
    if (done == 0 && lane != 0 && own.job.floatModes != floatModes())
      setFloatModes(own.job.floatModes);
    own.job.runPiece(range.begin, lane);
    ++done;
    range = own.range.load(relaxed);
  }
  return done;
}

/// Goes round the lanes until it has found them all empty. It goes on from its last victim, since
/// a caller whose workers are busy elsewhere would otherwise pass the emptied lanes for each theft.
int64_t ThreadPool::Slot::runStolenPieces(int64_t lane) {
  int64_t used = lanes[lane].job.usedLanes, done = 0;
  for (int64_t victim = lane, misses = 0; misses < used;) {
    if (victim != lane && steal(lane, victim)) {
      done += runOwnPieces(lane);
      misses = 0;
    } else {
      victim = victim + 1 < used ? victim + 1 : 0;
      ++misses;
    }
  }
  return done;
}

bool ThreadPool::Slot::steal(int64_t thief, int64_t victim) {
  std::atomic<Range> &source = lanes[victim].range;
  for (Range range = source.load(relaxed); !range.empty();) {
    uint32_t middle = range.begin + (range.end - range.begin) / 2;
    if (source.compare_exchange_weak(range, {range.begin, middle}, acquire, relaxed)) {
      lanes[thief].range.store({middle, range.end}, release);
      return true;
    }
  }
  return false;
}

void ThreadPool::run(TenonContext *context, TenonTask task, const void *arguments, int64_t count,
                     int64_t grain) {
  if (count <= 0)
    return;
  if (count <= grain)
    return task(context, arguments, 0, count, 0);

  Job job{context, task, arguments, 0, count, std::max<int64_t>(grain, 1)};
  for (int64_t left = (count - 1) / job.grain + 1; !hasStopped(context);) {
    int64_t pieces = 1;
    if (Slot *slot = left > 1 && threads() > 1 ? claimSlot() : nullptr) {
      pieces = std::min<int64_t>(left, std::numeric_limits<uint32_t>::max());
      share(*slot, job, pieces);
      slot->busy.store(false, release);
    } else {
      job.runPiece(0, 0);
    }
    if ((left -= pieces) == 0)
      return;
    job.first += pieces * job.grain;
  }
}

ThreadPool::Slot *ThreadPool::claimSlot() {
  // In the same slot as before, the same workers get the same pieces.
  static thread_local int64_t last = 0;
  int64_t open = openSlots.load(relaxed);
  if (last < open && slots[last].claim())
    return &slots[last];
  for (int64_t slot = 0; slot < slotCount; ++slot) {
    if (!slots[slot].claim())
      continue;
    while (open <= slot && !openSlots.compare_exchange_weak(open, slot + 1, relaxed)) {
    }
    last = slot;
    return &slots[slot];
  }
  return nullptr;
}

void ThreadPool::share(Slot &slot, const Job &job, int64_t pieces) {
  if (lacksWorkers.load(relaxed) && lacksWorkers.exchange(false))
    restartWorkers();
  slot.distribute(job, pieces);
  // Pairs with the fence in `waitForPieces`: a worker sees its range, or is seen to be asleep.
  std::atomic_thread_fence(std::memory_order_seq_cst);
  if (anyAsleep.load(relaxed) && anyAsleep.exchange(false))
    wakeWorkers();

  slot.delegated += pieces - slot.runOwnPieces(0);
  slot.delegated -= slot.runStolenPieces(0);
  auto isDone = [&] { return slot.finished.load(acquire) == slot.delegated; };
  if (spinUntil(isDone))
    return;
  for (; !isDone(); std::this_thread::yield())
    slot.delegated -= slot.runStolenPieces(0);
}

/// A job of few pieces uses only the first lanes. So each slot gives those to other workers, as far
/// as possible from the ones that the slots before it start with.
ThreadPool::OwnLanes ThreadPool::lanesOf(int64_t thread) const {
  constexpr OwnLanes startsInEighths = {0, 4, 2, 6, 1, 5, 3, 7};
  int64_t count = threads() - 1;
  OwnLanes own;
  for (int64_t slot = 0; slot < mostSlots; ++slot)
    own[slot] = 1 + (thread - 1 + count - count * startsInEighths[slot] / mostSlots) % count;
  return own;
}

void ThreadPool::work(int64_t thread) {
  pthread_setname_np(pthread_self(), "tenon-worker");
  confineTo(cpus[thread]);
  const OwnLanes own = lanesOf(thread);
  while (!stopping.load()) {
    waitForPieces(own);
    for (int64_t index = 0; index < openSlots.load(relaxed); ++index) {
      Slot &slot = slots[index];
      // Without a piece of its own, a worker could be stealing from a later job than its lane's.
      if (int64_t done = slot.runOwnPieces(own[index]))
        slot.finished.fetch_add(done + slot.runStolenPieces(own[index]), release);
    }
  }
}

void ThreadPool::waitForPieces(const OwnLanes &own) {
  // Gives nothing if a lane has pieces, and otherwise a number that changes when a range moves.
  auto poll = [&]() -> std::optional<uint32_t> {
    uint32_t ends = 0;
    for (int64_t index = 0; index < openSlots.load(relaxed); ++index) {
      Range range = slots[index].lanes[own[index]].range.load(relaxed);
      if (!range.empty())
        return std::nullopt;
      ends += range.end;
    }
    return ends;
  };
  // A range that was stolen whole has moved too, and shows that the pool is still in use.
  std::optional<uint32_t> seen = poll();
  if (!seen)
    return;
  auto isCalled = [&] { return poll() != seen || stopping.load(relaxed); };
  if (spinUntil(isCalled) || yieldUntil(isCalled))
    return;
  int32_t lastAlarm = alarm.load();
  anyAsleep.store(true);
  std::atomic_thread_fence(std::memory_order_seq_cst);
  if (!isCalled())
    alarm.wait(lastAlarm);
}

void ThreadPool::wakeWorkers() {
  ++alarm;
  alarm.notify_all();
}

void ThreadPool::stopWorkers() {
  stopping.store(true);
  wakeWorkers();
  if (workers)
    for (std::thread &worker : *workers)
      worker.join();
}

} // namespace tenon::runtime
