#pragma once

#include <chrono>
#include <cstdint>

namespace tenon::runtime {

/// While this lives, `status` becomes `TENON_TIMED_OUT` once the time is up, unless it is set.
///
/// One thread watches all deadlines, so a kernel reads no clock and polls only its status.
class Deadline {
public:
  /// There is none if `seconds` is 0.
  Deadline(int64_t &status, double seconds);
  Deadline(const Deadline &) = delete;
  ~Deadline();

private:
  using Clock = std::chrono::steady_clock;
  class Watcher;

  int64_t &status;
  Clock::time_point due = Clock::time_point::max();
};

} // namespace tenon::runtime
