// Where a model comes from, and which of its codes runs.

#include "ControlGroups.h"
#include "Fixture.h"

#include <cstdlib>
#include <fstream>

namespace tenon::test {
namespace {

class LoadingTest : public RuntimeTest {
protected:
  Outcome loadBytes(const void *bytes, size_t size) {
    TenonStatus *status = tenonModelLoadBytes(bytes, static_cast<int64_t>(size), &options, &model);
    return Outcome(status ? status : tenonSessionCreate(model, &session));
  }

  bool computes() {
    Call call(5);
    return call.run(session).code == TENON_OK && call.isRight();
  }

  /// No CPU has both.
  std::vector<std::string> impossible = {"avx2", "neon"};
};

TEST_F(LoadingTest, BytesAreCopied) {
  write(fixtureArtifact());
  std::string bytes = readFile(path);
  options.copyWeights = options.verifyWeights = true;
  ASSERT_EQ(loadBytes(bytes.data(), bytes.size()).message, "");
  std::ranges::fill(bytes, 'x');
  EXPECT_TRUE(computes());
  int64_t size;
  const char *start = static_cast<const char *>(tenonModelBytes(model, &size));
  EXPECT_TRUE(std::string(start, size) == readFile(path));
}

TEST_F(LoadingTest, PortsAreFoundByName) {
  write(fixtureArtifact());
  ASSERT_EQ(load().message, "");
  EXPECT_EQ(tenonModelFindInput(model, "y"), 1);
  EXPECT_EQ(tenonModelFindOutput(model, "result"), 0);
  EXPECT_EQ(tenonModelFindEntry(model, "main"), 0);
  EXPECT_EQ(tenonModelFindEntryInput(model, 0, "mishap"), 2);
  EXPECT_EQ(tenonModelFindInput(model, "result"), -1);
  EXPECT_EQ(tenonModelFindOutput(model, nullptr), -1);
  EXPECT_EQ(tenonModelFindState(model, "x"), -1);
  EXPECT_EQ(tenonModelFindEntryOutput(model, 1, "result"), -1);
}

TEST_F(LoadingTest, BorrowedBytesMustStartOnAPage) {
  write(fixtureArtifact());
  std::string bytes = readFile(path);
  std::unique_ptr<char, void (*)(void *)> pages(
      static_cast<char *>(std::aligned_alloc(4096, llvm::alignTo(bytes.size(), 4096))), std::free);
  bytes.copy(pages.get(), bytes.size());
  options.borrowBytes = true;
  EXPECT_THAT(loadBytes(pages.get() + 8, 200).message, HasSubstr("multiple of 4096"));
  ASSERT_EQ(loadBytes(pages.get(), bytes.size()).message, "");
  int64_t size;
  EXPECT_EQ(tenonModelBytes(model, &size), pages.get());
  EXPECT_TRUE(computes());
}

TEST_F(LoadingTest, BadBytesAreRefused) {
  EXPECT_EQ(loadBytes(nullptr, 5).code, TENON_MISUSE);
  EXPECT_THAT(loadBytes("", 0).message, HasSubstr("empty"));
  EXPECT_THAT(loadBytes("<html>", 6).message,
              AllOf(HasSubstr("in memory"), HasSubstr("not a compiled Tenon model")));
}

TEST_F(LoadingTest, TheLastCodeThatTheCpuCanRunIsChosen) {
  Artifact artifact = fixtureArtifact();
  artifact.variants = {{"worse", {}, "no code"},
                       {"best", {}, std::exchange(artifact.object, "no code")},
                       {"lacking", impossible, "no code"},
                       {"unknown", {"amx-tile"}, "no code"}};
  write(artifact);
  ASSERT_EQ(load().message, "");
  EXPECT_STREQ(tenonModelTarget(model), "best");
  EXPECT_TRUE(computes());
}

TEST_F(LoadingTest, TheFirstCodeIsTheLastResort) {
  Artifact artifact = fixtureArtifact();
  artifact.variants = {{"lacking", impossible, "no code"}};
  write(artifact);
  ASSERT_EQ(load().message, "");
  EXPECT_STREQ(tenonModelTarget(model), "generic");
  EXPECT_TRUE(computes());
}

TEST_F(LoadingTest, AForeignModelCanBeReadButNotRun) {
  Artifact artifact = fixtureArtifact();
  artifact.features = impossible;
  write(artifact);
  options.allowForeign = true;
  Outcome outcome = load();
  EXPECT_EQ(outcome.code, TENON_UNSUPPORTED);
  EXPECT_THAT(outcome.message, AllOf(HasSubstr("cannot run"), HasSubstr("this one lacks")));
  EXPECT_EQ(tenonModelInputCount(model), 3);
}

class ControlGroupsTest : public RuntimeTest {
protected:
  void put(const std::string &name, const std::string &text) {
    std::filesystem::create_directories((folder / name).parent_path());
    std::ofstream(folder / name) << text;
  }

  std::string mount(const std::string &root, const std::string &at, const std::string &kind) {
    return "30 23 0:26 " + root + " " + (folder / at).string() + " rw shared:4 - " + kind + "\n";
  }
};

TEST_F(ControlGroupsTest, TheTightestLimitAboveTheProcessHolds) {
  put("mountinfo", mount("/", "all\\040groups", "cgroup2 cgroup2 rw"));
  put("cgroup", "0::/a.slice/b:c.service\n");
  put("all groups/a.slice/b:c.service/cpu.max", "max 100000\n");
  put("all groups/a.slice/b:c.service/memory.max", "max\n");
  put("all groups/other.slice/memory.max", "5\n");
  EXPECT_EQ(runtime::cpuQuota(folder), std::nullopt);
  EXPECT_EQ(runtime::memoryQuota(folder), std::nullopt);
  put("all groups/cpu.max", "800000 100000\n");
  put("all groups/a.slice/cpu.max", "350000 100000\n");
  put("all groups/a.slice/memory.max", "9000\n");
  put("all groups/a.slice/b:c.service/memory.max", "7000\n");
  EXPECT_EQ(runtime::cpuQuota(folder), 3);
  EXPECT_EQ(runtime::memoryQuota(folder), 7000);
}

TEST_F(ControlGroupsTest, TheFirstVersionHasATreeForEachController) {
  put("mountinfo", mount("/", "cpuset", "cgroup cgroup rw,cpuset") +
                       mount("/docker/1", "cpu,cpuacct", "cgroup cgroup rw,cpu,cpuacct") +
                       mount("/", "memory", "cgroup cgroup rw,memory"));
  put("cgroup", "3:cpuset:/docker/1/other\n2:cpu,cpuacct:/docker/1/job\n1:memory:/slurm/job\n");
  put("cpu,cpuacct/cpu.cfs_quota_us", "-1\n");
  put("cpu,cpuacct/cpu.cfs_period_us", "100000\n");
  put("cpu,cpuacct/job/cpu.cfs_quota_us", "250000\n");
  put("cpu,cpuacct/job/cpu.cfs_period_us", "100000\n");
  put("memory/slurm/memory.limit_in_bytes", "4096\n");
  put("memory/slurm/job/memory.limit_in_bytes", "9223372036854771712\n");
  EXPECT_EQ(runtime::cpuQuota(folder), 2);
  EXPECT_EQ(runtime::memoryQuota(folder), 4096);
}

} // namespace
} // namespace tenon::test
