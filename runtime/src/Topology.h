#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

namespace tenon::runtime {

/// The physical cores that a process may use. A "CPU" is a hardware thread, as Linux numbers them.
struct Topology {
  struct Core {
    /// Its hardware threads.
    std::vector<int> cpus;
    /// Cores with the same number share their last-level cache.
    int cache = 0;
  };

  /// The cores in the calling thread's affinity mask, with the quota of its control groups.
  static Topology ofProcess();
  /// Groups `cpus` as Linux describes them in `folder`. One that is not described there counts as
  /// a core of its own.
  static Topology read(const std::vector<int> &cpus,
                       const std::string &folder = "/sys/devices/system/cpu");

  /// One for each core, within the quota. Two threads on a core would share its vector units.
  int64_t defaultThreads() const;

  /// The CPUs for thread number `thread` of a pool of `threads`, or none if it may run anywhere.
  ///
  /// A pool that fills every core keeps each thread under one cache, with its neighbours, so that
  /// it finds its data there in the next kernel. A smaller pool is left to the scheduler, which
  /// knows where other processes run.
  std::vector<int> cpusOfThread(int64_t thread, int64_t threads) const;

  /// Those that share a cache are next to each other.
  std::vector<Core> cores;
  /// The CPU time that the process may use, in whole CPUs.
  std::optional<int64_t> quota;
};

/// The calling thread's affinity mask.
std::vector<int> allowedCpus();

/// Narrows that mask to `cpus`. Does nothing if there are none, or if the mask lacks one of them.
void confineTo(const std::vector<int> &cpus);

} // namespace tenon::runtime
