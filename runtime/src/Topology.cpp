#include "Topology.h"

#include "ControlGroups.h"

#include <algorithm>
#include <fstream>
#include <map>
#include <numeric>
#include <sched.h>
#include <thread>

namespace tenon::runtime {

/// The first CPU of a list such as "0-7,64-71", which serves as the name of the whole group.
static std::optional<int> firstCpuIn(const std::string &path) {
  int cpu = 0;
  return std::ifstream(path) >> cpu ? std::optional(cpu) : std::nullopt;
}

Topology Topology::ofProcess() {
  Topology topology = read(allowedCpus());
  topology.quota = cpuQuota();
  return topology;
}

Topology Topology::read(const std::vector<int> &cpus, const std::string &folder) {
  std::map<int, Core> found;
  for (int cpu : cpus) {
    std::string own = folder + "/cpu" + std::to_string(cpu);
    Core &core = found[firstCpuIn(own + "/topology/thread_siblings_list").value_or(cpu)];
    // Indices 0 to 2 are the two L1 caches and the L2 cache.
    if (core.cpus.empty())
      core.cache = firstCpuIn(own + "/cache/index3/shared_cpu_list").value_or(0);
    core.cpus.push_back(cpu);
  }
  Topology topology;
  for (auto &[name, core] : found)
    topology.cores.push_back(std::move(core));
  std::ranges::sort(topology.cores, {},
                    [](const Core &core) { return std::tie(core.cache, core.cpus); });
  return topology;
}

int64_t Topology::defaultThreads() const {
  int64_t count = std::ssize(cores);
  return std::max<int64_t>(std::min(count, quota.value_or(count)), 1);
}

std::vector<int> Topology::cpusOfThread(int64_t thread, int64_t threads) const {
  int64_t count = std::ssize(cores);
  if (count == 0 || threads < count)
    return {};
  int cache = cores[thread * count / threads].cache;
  // A thread that is tied to a single core cannot make way for a caller that lands on it.
  if (int64_t sharing = std::ranges::count(cores, cache, &Core::cache);
      sharing == 1 || sharing == count)
    return {};
  std::vector<int> cpus;
  for (const Core &core : cores)
    if (core.cache == cache)
      cpus.insert(cpus.end(), core.cpus.begin(), core.cpus.end());
  return cpus;
}

std::vector<int> allowedCpus() {
  std::vector<int> cpus;
  cpu_set_t mask;
  // This fails on a machine with more CPUs than the mask has bits.
  if (sched_getaffinity(0, sizeof(mask), &mask) != 0) {
    cpus.resize(std::thread::hardware_concurrency());
    std::iota(cpus.begin(), cpus.end(), 0);
    return cpus;
  }
  for (int cpu = 0; cpu < CPU_SETSIZE; ++cpu)
    if (CPU_ISSET(cpu, &mask))
      cpus.push_back(cpu);
  return cpus;
}

void confineTo(const std::vector<int> &cpus) {
  cpu_set_t allowed, wanted;
  if (cpus.empty() || sched_getaffinity(0, sizeof(allowed), &allowed) != 0)
    return;
  CPU_ZERO(&wanted);
  for (int cpu : cpus) {
    if (!CPU_ISSET(cpu, &allowed))
      return;
    CPU_SET(cpu, &wanted);
  }
  // A thread that cannot be confined does the same work wherever it runs.
  sched_setaffinity(0, sizeof(wanted), &wanted);
}

} // namespace tenon::runtime
