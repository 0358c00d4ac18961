#pragma once

#include "tenon.h"

#include <chrono>
#include <new>
#include <vector>

namespace tenon::runtime {

/// The times of the kernels of one call.
class Profile {
public:
  void start() {
    events.clear();
    origin = Clock::now();
  }

  void time(int64_t kernel, auto run) noexcept {
    int64_t start = now();
    run();
    int64_t end = now();
    try {
      if (events.size() < mostEvents)
        events.push_back({kernel, start, end});
    } catch (const std::bad_alloc &) { // The call matters more than its profile.
    }
  }

  std::vector<TenonEvent> events;

private:
  using Clock = std::chrono::steady_clock;
  /// A limit is needed, since a model's loop may launch any number of kernels.
  static constexpr size_t mostEvents = 1'000'000;

  int64_t now() const { return std::chrono::nanoseconds(Clock::now() - origin).count(); }

  Clock::time_point origin;
};

} // namespace tenon::runtime
