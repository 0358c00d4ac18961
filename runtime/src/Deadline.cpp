#include "Deadline.h"

#include "Failure.h"
#include "SignalsBlocked.h"

#include <atomic>
#include <condition_variable>
#include <mutex>
#include <new>
#include <system_error>
#include <thread>
#include <vector>

namespace tenon::runtime {

/// Thirty years are as good as never, and do not overflow the clock.
static constexpr double longestSeconds = 1e9;

class Deadline::Watcher {
public:
  /// Never destroyed, as its thread may outlive `main`.
  static Watcher &instance() {
    static Watcher *watcher = [] {
      // A forked child has neither the thread nor the calls that it watched.
      pthread_atfork(nullptr, nullptr, [] { new (&instance()) Watcher; });
      return new Watcher;
    }();
    return *watcher;
  }

  void add(Deadline *deadline) {
    std::lock_guard lock(mutex);
    if (deadline->due < nextLook) {
      nextLook = deadline->due;
      changed.notify_one();
    }
    if (!hasThread) {
      SignalsBlocked blocked;
      std::thread([this] { watch(); }).detach();
      hasThread = true;
    }
    deadlines.push_back(deadline);
  }

  void remove(Deadline *deadline) {
    std::lock_guard lock(mutex);
    std::erase(deadlines, deadline);
  }

private:
  /// Calls that end in time do not wake this thread. It ends when it finds nothing to watch.
  void watch() {
    pthread_setname_np(pthread_self(), "tenon-deadlines");
    std::unique_lock lock(mutex);
    while (expire())
      changed.wait_until(lock, Clock::time_point(nextLook));
    hasThread = false;
  }

  /// Returns whether there is a time to look again.
  bool expire() {
    Clock::time_point now = Clock::now();
    if (nextLook <= now)
      nextLook = Clock::time_point::max();
    for (Deadline *deadline : deadlines) {
      int64_t unset = TENON_OK;
      if (deadline->due <= now)
        std::atomic_ref(deadline->status).compare_exchange_strong(unset, TENON_TIMED_OUT);
      else
        nextLook = std::min(nextLook, deadline->due);
    }
    return nextLook != Clock::time_point::max();
  }

  std::mutex mutex;
  std::condition_variable changed;
  std::vector<Deadline *> deadlines;
  Clock::time_point nextLook = Clock::time_point::max();
  bool hasThread = false;
};

Deadline::Deadline(int64_t &status, double seconds) try : status(status) {
  if (seconds <= 0 || seconds > longestSeconds)
    return;
  due = Clock::now() + std::chrono::ceil<Clock::duration>(std::chrono::duration<double>(seconds));
  Watcher::instance().add(this);
} catch (const std::system_error &error) {
  fail(TENON_OUT_OF_MEMORY, "cannot start the thread that watches deadlines: ", error.what());
}

Deadline::~Deadline() {
  if (due != Clock::time_point::max())
    Watcher::instance().remove(this);
}

} // namespace tenon::runtime
