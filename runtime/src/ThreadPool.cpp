#include "ThreadPool.h"

#include "SignalsBlocked.h"

#include <algorithm>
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

ThreadPool::ThreadPool(int64_t threads) : lanes(threads) {
  try {
    startWorkers();
  } catch (...) {
    stopWorkers();
    throw;
  }
}

ThreadPool::~ThreadPool() { stopWorkers(); }

std::shared_ptr<ThreadPool> ThreadPool::shared(int64_t threads) {
  Registry &registry = Registry::instance();
  std::lock_guard lock(registry.mutex);
  std::shared_ptr<ThreadPool> pool = registry.pools[threads].lock();
  if (!pool)
    registry.pools[threads] = pool = std::make_shared<ThreadPool>(threads);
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

/// The parent may have been in the middle of a job.
void ThreadPool::forgetWorkers() {
  // They can be neither joined nor destroyed.
  static_cast<void>(workers.release());
  for (Lane &lane : lanes)
    lane.range.store({});
  delegated = 0;
  finished.store(0);
  busy.store(false);
}

void ThreadPool::Job::runPiece(int64_t piece, int64_t thread) const {
  int64_t begin = first + piece * grain;
  if (!hasStopped(context))
    task(context, arguments, begin, begin + std::min(grain, count - begin), thread);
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
    if (left > 1 && threads() > 1 && !busy.load(relaxed) && !busy.exchange(true, acquire)) {
      pieces = std::min<int64_t>(left, std::numeric_limits<uint32_t>::max());
      share(job, pieces);
      busy.store(false, release);
    } else {
      job.runPiece(0, 0);
    }
    if ((left -= pieces) == 0)
      return;
    job.first += pieces * job.grain;
  }
}

void ThreadPool::share(const Job &job, int64_t pieces) {
  if (!workers)
    restartWorkers();
  // The same split for the same count keeps a thread on the rows that it wrote in the last kernel.
  int64_t used = std::min(threads(), pieces);
  auto boundary = [&](int64_t lane) { return uint32_t((pieces * lane + used - 1) / used); };
  for (int64_t lane = 0; lane < used; ++lane) {
    lanes[lane].job = job;
    lanes[lane].range.store({boundary(lane), boundary(lane + 1)}, release);
  }
  // Pairs with the fence in `waitForPieces`: a worker sees its range, or is seen to be asleep.
  std::atomic_thread_fence(std::memory_order_seq_cst);
  if (anyAsleep.load(relaxed) && anyAsleep.exchange(false))
    wakeWorkers();

  delegated += pieces - runOwnPieces(0);
  delegated -= runStolenPieces(0);
  auto isDone = [&] { return finished.load(acquire) == delegated; };
  if (spinUntil(isDone))
    return;
  for (; !isDone(); std::this_thread::yield())
    delegated -= runStolenPieces(0);
}

int64_t ThreadPool::runOwnPieces(int64_t thread) {
  Lane &lane = lanes[thread];
  int64_t done = 0;
  for (Range range = lane.range.load(relaxed); !range.empty();) {
    if (!lane.range.compare_exchange_weak(range, {range.begin + 1, range.end}, acquire, relaxed))
      continue;
    lane.job.runPiece(range.begin, thread);
    ++done;
    range = lane.range.load(relaxed);
  }
  return done;
}

int64_t ThreadPool::runStolenPieces(int64_t thread) {
  int64_t done = 0;
  while (steal(thread))
    done += runOwnPieces(thread);
  return done;
}

bool ThreadPool::steal(int64_t thread) {
  for (int64_t step = 1; step < threads(); ++step) {
    int64_t other = thread + step;
    Lane &victim = lanes[other < threads() ? other : other - threads()];
    for (Range range = victim.range.load(relaxed); !range.empty();) {
      uint32_t middle = range.begin + (range.end - range.begin) / 2;
      if (victim.range.compare_exchange_weak(range, {range.begin, middle}, acquire, relaxed)) {
        lanes[thread].range.store({middle, range.end}, release);
        return true;
      }
    }
  }
  return false;
}

void ThreadPool::work(int64_t thread) {
  pthread_setname_np(pthread_self(), "tenon-worker");
  while (!stopping.load()) {
    waitForPieces(thread);
    // Without a piece of its own, a worker could be stealing from a later job than its lane's.
    if (int64_t done = runOwnPieces(thread))
      finished.fetch_add(done + runStolenPieces(thread), release);
  }
}

void ThreadPool::waitForPieces(int64_t thread) {
  // A range that was stolen whole has moved too, and shows that the pool is still in use.
  Range seen = lanes[thread].range.load(relaxed);
  auto isCalled = [&] {
    Range range = lanes[thread].range.load(relaxed);
    return !range.empty() || range.end != seen.end || stopping.load(relaxed);
  };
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
