#include "Topology.h"

#include "Fixture.h"

#include <fstream>
#include <numeric>
#include <thread>

namespace tenon::test {
namespace {

using runtime::Topology;
using Cpus = std::vector<int>;

/// Six cores, of which the even ones share one L3 cache and the odd ones another. The core `n` has
/// the hardware threads `n` and `n + 6`.
class TopologyTest : public RuntimeTest {
protected:
  TopologyTest() {
    for (int cpu = 0; cpu < 12; ++cpu) {
      std::filesystem::path own = folder / ("cpu" + std::to_string(cpu));
      std::filesystem::create_directories(own / "topology");
      std::filesystem::create_directories(own / "cache/index3");
      std::ofstream(own / "topology/thread_siblings_list") << cpu % 6 << ',' << cpu % 6 + 6 << '\n';
      std::ofstream(own / "cache/index3/shared_cpu_list")
          << (cpu % 2 ? "1,3,5,7,9,11\n" : "0,2,4,6,8,10\n");
    }
  }

  Topology whole() const {
    Cpus cpus(12);
    std::iota(cpus.begin(), cpus.end(), 0);
    return Topology::read(cpus, folder);
  }

  static std::vector<Cpus> coresOf(const Topology &topology) {
    std::vector<Cpus> cores;
    for (const Topology::Core &core : topology.cores)
      cores.push_back(core.cpus);
    return cores;
  }
};

TEST_F(TopologyTest, GroupsSiblingsIntoCoresAndCoresByCache) {
  EXPECT_EQ(coresOf(whole()),
            (std::vector<Cpus>{{0, 6}, {2, 8}, {4, 10}, {1, 7}, {3, 9}, {5, 11}}));
  EXPECT_EQ(whole().defaultThreads(), 6);
}

TEST_F(TopologyTest, CountsACoreIfAnyOfItsThreadsIsAllowed) {
  EXPECT_EQ(coresOf(Topology::read({0, 6, 8}, folder)), (std::vector<Cpus>{{0, 6}, {8}}));
}

TEST_F(TopologyTest, TakesUndescribedCpusForCores) {
  EXPECT_EQ(Topology::read({0, 6, 8}, folder / "missing").defaultThreads(), 3);
}

TEST_F(TopologyTest, KeepsTheDefaultWithinTheQuota) {
  Topology topology = whole();
  for (auto [quota, threads] : {std::pair(0, 1), {4, 4}, {10, 6}}) {
    topology.quota = quota;
    EXPECT_EQ(topology.defaultThreads(), threads);
  }
}

TEST_F(TopologyTest, SpreadsAFullPoolEvenlyOverTheCaches) {
  for (int threads : {6, 12})
    for (int thread = 0; thread < threads; ++thread)
      EXPECT_EQ(whole().cpusOfThread(thread, threads),
                (thread < threads / 2 ? Cpus{0, 6, 2, 8, 4, 10} : Cpus{1, 7, 3, 9, 5, 11}));
}

TEST_F(TopologyTest, LeavesOtherPoolsToTheScheduler) {
  EXPECT_EQ(whole().cpusOfThread(1, 5), Cpus{}) << "a small pool";
  EXPECT_EQ(Topology::read({0, 2, 4}, folder).cpusOfThread(1, 3), Cpus{}) << "one cache";
  EXPECT_EQ(Topology::read({0, 1}, folder).cpusOfThread(1, 2), Cpus{}) << "private caches";
}

TEST_F(TopologyTest, FollowsTheAffinityMaskAndNeverWidensIt) {
  std::jthread([this] {
    Cpus allowed = runtime::allowedCpus();
    runtime::confineTo({allowed.front()});
    runtime::confineTo(allowed);
    EXPECT_EQ(runtime::allowedCpus(), Cpus{allowed.front()});
    write(fixtureArtifact());
    options.threads = 0;
    ASSERT_EQ(load().message, "");
    EXPECT_EQ(tenonModelThreads(model), 1);
  });
}

} // namespace
} // namespace tenon::test
