// Where a model comes from, and which of its codes runs.

#include "Fixture.h"
#include "Host.h"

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

TEST_F(LoadingTest, TheCpuQuotaIsThatOfEitherVersionOfControlGroups) {
  auto quotaWith = [&](const char *name, const char *text) {
    std::ofstream(folder / name) << text;
    return runtime::cpuQuota(folder);
  };
  std::filesystem::create_directory(folder / "cpu");
  EXPECT_EQ(quotaWith("cpu.max", "300000 100000\n"), 3);
  EXPECT_EQ(quotaWith("cpu.max", "max 100000\n"), std::nullopt);
  EXPECT_EQ(quotaWith("cpu/cpu.cfs_period_us", "100000\n"), std::nullopt);
  EXPECT_EQ(quotaWith("cpu/cpu.cfs_quota_us", "-1\n"), std::nullopt);
  EXPECT_EQ(quotaWith("cpu/cpu.cfs_quota_us", "250000\n"), 2);
}

} // namespace
} // namespace tenon::test
