#include "Fixture.h"

namespace tenon::test {
namespace {

using testing::ElementsAre;

/// The fixture's one result, `(x + y) * weights`, goes to an input in place of an output.
class WritesTest : public RuntimeTest {
protected:
  void loadWriting(int64_t target) {
    Artifact artifact = fixtureArtifact();
    artifact.outputs[0].writes = target;
    write(artifact);
    loaded = load().message;
  }

  Outcome run(Call &call) {
    return Outcome(
        tenonSessionRun(session, call.inputs.data(), std::ssize(call.inputs), nullptr, 0));
  }

  std::string loaded;
};

TEST_F(WritesTest, WritesToTheCallersInput) {
  loadWriting(1);
  ASSERT_EQ(loaded, "");
  EXPECT_EQ(tenonModelOutputCount(model), 0);
  EXPECT_FALSE(tenonModelInput(model, 0)->isWritten);
  EXPECT_TRUE(tenonModelInput(model, 1)->isWritten);
  Call call(1);
  EXPECT_EQ(run(call).message, "");
  EXPECT_THAT(call.x, ElementsAre(1, 2, 3, 4));
  EXPECT_THAT(call.y, ElementsAre(1.5, 5, 10.5, 18));
}

TEST_F(WritesTest, AFailedCallWritesNothing) {
  loadWriting(1);
  Call call(1, FailedCheck);
  EXPECT_EQ(run(call).code, TENON_CHECK_FAILED);
  EXPECT_THAT(call.y, ElementsAre(0.5, 0.5, 0.5, 0.5));
}

TEST_F(WritesTest, RefusesInputsThatOverlapAWrittenOne) {
  loadWriting(1);
  Call call(1);
  std::vector<float> memory(8);
  call.inputs[0].data = &memory[3];
  call.inputs[1].data = memory.data();
  EXPECT_THAT(run(call).message, HasSubstr("writes to input 'y', which overlaps input 'x'"));
  call.inputs[0].data = &memory[4];
  EXPECT_EQ(run(call).message, "");
}

TEST_F(WritesTest, RefusesAValueOfAnotherShape) {
  Artifact artifact = fixtureArtifact();
  artifact.inputs[1].shape = {"other", "4"};
  artifact.outputs[0].writes = 1;
  write(artifact);
  ASSERT_EQ(load().message, "");
  Call call(2);
  call.xShape[0] = 1;
  EXPECT_EQ(run(call).code, TENON_INTERNAL);
}

TEST_F(WritesTest, RefusesAManifestThatWritesToNoInput) {
  loadWriting(3);
  EXPECT_THAT(loaded, HasSubstr("manifest is damaged"));
}

TEST_F(WritesTest, KeepsCarriedStateInTheSession) {
  Artifact artifact = fixtureArtifact();
  artifact.inputs[1].isCarried = true;
  artifact.inputs[1].start = {{1, 0, 0}, {4}};
  artifact.outputs[0].writes = 1;
  write(artifact);
  ASSERT_EQ(load().message, "");
  ASSERT_EQ(tenonModelStateCount(model), 1);
  EXPECT_STREQ(tenonModelState(model, 0)->name, "y");
  const TenonStateUse &use = *tenonModelEntryState(model, 0, 0);
  EXPECT_STREQ(use.port->name, "y");
  EXPECT_EQ(use.update, TENON_STATE_REPLACED);
  EXPECT_TRUE(use.isCarried);
  EXPECT_EQ(tenonModelEntryState(model, 0, 1), nullptr);
  EXPECT_EQ(tenonModelEntryState(model, 1, 0), nullptr);
  Call call(1);
  TenonTensor given = call.inputs[1], state;
  call.inputs.erase(call.inputs.begin() + 1);
  EXPECT_EQ(run(call).message, "");
  EXPECT_EQ(run(call).message, "");
  ASSERT_EQ(Outcome(tenonSessionGetState(session, 0, &state)).message, "");
  EXPECT_THAT(std::span(static_cast<float *>(state.data), 4), ElementsAre(2, 12, 36, 80));
  tenonOutputFree(state.data);

  EXPECT_EQ(Outcome(tenonSessionSetState(session, 1, &given)).code, TENON_MISUSE);
  EXPECT_EQ(Outcome(tenonSessionReorderState(session, nullptr, 1)).code, TENON_MISUSE);
  EXPECT_EQ(Outcome(tenonSessionRunEntry(session, 1, nullptr, 0, nullptr, 0)).code, TENON_MISUSE);
  EXPECT_EQ(tenonModelEntry(model, 1), nullptr);
  EXPECT_STREQ(tenonModelEntryInput(model, 0, 0)->name, "x");
  EXPECT_EQ(tenonModelEntryInput(model, 0, 2), nullptr);
  EXPECT_EQ(tenonModelEntryOutput(model, 1, 0), nullptr);
}

} // namespace
} // namespace tenon::test
