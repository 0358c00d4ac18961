#include "Fixture.h"

namespace tenon::test {
namespace {

class BuffersTest : public RuntimeTest {
protected:
  void SetUp() override {
    write(fixtureArtifact());
    ASSERT_EQ(load().message, "");
    std::ranges::fill(memory, untouched);
  }

  /// Runs `call`, and keeps it from freeing its output.
  Outcome runInto(Call &call, TenonBuffer buffer) {
    Outcome outcome(tenonSessionRunInto(session, 0, call.inputs.data(), std::ssize(call.inputs),
                                        &buffer, &call.output, 1));
    isRight = call.isRight();
    place = std::exchange(call.output.data, nullptr);
    return outcome;
  }

  static constexpr float untouched = -7;
  alignas(64) float memory[64];
  bool isRight = false;
  void *place = nullptr;
};

TEST_F(BuffersTest, AnOutputFillsItsBufferAndNoMore) {
  for (int offset : {16, 1}) {
    std::ranges::fill(memory, untouched);
    Call call(5);
    ASSERT_EQ(runInto(call, {memory + offset, 80}).message, "");
    EXPECT_EQ(place, memory + offset);
    EXPECT_TRUE(isRight);
    EXPECT_EQ(std::ranges::count(memory, untouched), 64 - 20);
  }
  Call later(3);
  ASSERT_EQ(later.run(session).message, "");
  EXPECT_TRUE(later.isRight());
  EXPECT_NE(later.output.data, memory + 1);
}

TEST_F(BuffersTest, TooSmallABufferStillGivesTheShape) {
  for (TenonBuffer buffer : {TenonBuffer{memory, 79}, TenonBuffer{}}) {
    Call call(5);
    Outcome outcome = runInto(call, buffer);
    EXPECT_EQ(outcome.code, TENON_BUFFER_TOO_SMALL);
    EXPECT_THAT(outcome.message, HasSubstr("'result' needs 80 bytes"));
    EXPECT_THAT(std::vector(call.output.shape, call.output.shape + call.output.rank),
                testing::ElementsAre(5, 4));
    EXPECT_EQ(place, nullptr);
    EXPECT_EQ(std::ranges::count(memory, untouched), 64);
  }
}

TEST_F(BuffersTest, AnEmptyOutputNeedsNoMemory) {
  Call call(0);
  EXPECT_EQ(runInto(call, {}).message, "");
  EXPECT_EQ(place, nullptr);
}

TEST_F(BuffersTest, UnsoundBuffersAreRefused) {
  Call call(5);
  EXPECT_THAT(runInto(call, {call.y.data() + 19, 4}).message, HasSubstr("overlaps input 'y'"));
  EXPECT_THAT(runInto(call, {nullptr, 80}).message, HasSubstr("is null"));
  EXPECT_EQ(runInto(call, {memory, -1}).code, TENON_MISUSE);
}

} // namespace
} // namespace tenon::test
