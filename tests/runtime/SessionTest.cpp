#include "Fixture.h"

#include <sys/resource.h>
#include <sys/wait.h>
#include <thread>

namespace tenon::test {
namespace {

class SessionTest : public RuntimeTest {
protected:
  void SetUp() override {
    options.threads = 3;
    write(fixtureArtifact());
    ASSERT_EQ(load().message, "");
  }

  /// The message of a failed call, after which the session must still work.
  std::string failureOf(Call &call, TenonStatusCode code = TENON_BAD_INPUT) {
    Outcome outcome = call.run(session);
    EXPECT_EQ(outcome.code, code);
    EXPECT_EQ(call.output.data, nullptr);
    Call valid(40);
    EXPECT_EQ(valid.run(session).message, "");
    EXPECT_TRUE(valid.isRight());
    return outcome.message;
  }
};

TEST_F(SessionTest, RunsAtEverySize) {
  for (int64_t rows : {0, 1, 17, 300'000, 2}) {
    Call call(rows);
    ASSERT_EQ(call.run(session).message, "");
    EXPECT_TRUE(call.isRight());
    EXPECT_THAT(std::vector(call.output.shape, call.output.shape + call.output.rank),
                testing::ElementsAre(rows, 4));
  }
}

TEST_F(SessionTest, SessionsAndResultsOutliveTheModel) {
  Call first(5000), second(5000);
  second.x[0] = -1;
  tenonModelDestroy(std::exchange(model, nullptr));
  first.run(session);
  second.run(session);
  tenonSessionDestroy(std::exchange(session, nullptr));
  EXPECT_TRUE(first.isRight());
  EXPECT_TRUE(second.isRight());
}

TEST_F(SessionTest, NamesAMissingInput) {
  Call call(3);
  call.inputs.pop_back();
  EXPECT_EQ(failureOf(call), "the model takes 3 inputs ('x', 'y', 'mishap'), but was given 2");
}

TEST_F(SessionTest, NamesAWrongType) {
  Call call(3);
  call.inputs[1].dtype = TENON_F64;
  EXPECT_EQ(failureOf(call), "input 'y' must have type f32, but has f64");
}

TEST_F(SessionTest, NamesAWrongRank) {
  Call call(3);
  call.inputs[0].rank = 1;
  EXPECT_EQ(failureOf(call),
            "input 'x' must have rank 2 and shape [batch, 4], but has rank 1 and shape [3]");
}

TEST_F(SessionTest, NamesAWrongSize) {
  Call call(3);
  call.yShape[1] = 2;
  EXPECT_EQ(failureOf(call),
            "input 'y' must have shape [batch, 4], but has [3, 2]: axis 1 must have size 4");
}

TEST_F(SessionTest, NamesDimsThatDisagree) {
  Call call(17);
  call.xShape[0] = 13;
  EXPECT_EQ(failureOf(call), "the dim 'batch' must have one size, but is 13 in input 'x' (axis 0 "
                             "of [13, 4]) and 17 in input 'y' (axis 0 of [17, 4])");
}

TEST_F(SessionTest, RefusesImpossibleTensors) {
  Call call(3);
  for (int64_t rows : {int64_t(-1), INT64_MAX}) {
    call.xShape[0] = rows;
    EXPECT_THAT(failureOf(call), HasSubstr("impossible shape"));
  }
  call.xShape[0] = 3;
  call.inputs[0].data = reinterpret_cast<char *>(call.x.data()) + 1;
  EXPECT_THAT(failureOf(call), HasSubstr("not aligned"));
  call.inputs[0].data = nullptr;
  EXPECT_THAT(failureOf(call), HasSubstr("no data"));
}

TEST_F(SessionTest, PutsValuesIntoAFailedChecksText) {
  Call call(70, FailedCheck);
  EXPECT_EQ(failureOf(call, TENON_CHECK_FAILED), "rows 70, columns 4; 100%s sure");
}

TEST_F(SessionTest, ReportsFailedAllocations) {
  Call arena(3, HugeArena), output(3, HugeOutput);
  EXPECT_THAT(failureOf(arena, TENON_OUT_OF_MEMORY), HasSubstr("intermediate results"));
  EXPECT_THAT(failureOf(output, TENON_OUT_OF_MEMORY), HasSubstr("output 'result'"));
}

TEST_F(SessionTest, NeverHandsOutAnUnfinishedOutput) {
  Call call(3, ForgottenShape);
  EXPECT_THAT(failureOf(call, TENON_INTERNAL), HasSubstr("unwritten"));
}

TEST_F(SessionTest, RefusesASecondCallerAndCancelsTheFirst) {
  std::thread first([&] {
    TenonStatusCode code = TENON_MISUSE;
    while (code == TENON_MISUSE)
      code = Call(3, EndlessLoop).run(session).code;
    EXPECT_EQ(code, TENON_CANCELLED);
  });
  while (Call(3).run(session).code != TENON_MISUSE)
    std::this_thread::yield();
  tenonSessionSetCancelled(session, true);
  first.join();
  EXPECT_EQ(Call(3).run(session).code, TENON_CANCELLED);
  tenonSessionSetCancelled(session, false);
  EXPECT_EQ(Call(3).run(session).code, TENON_OK);
}

TEST_F(SessionTest, LimitsStopOnlyTheCallsThatPassThem) {
  TenonLimits limits;
  tenonLimitsInit(&limits);
  limits.seconds = 0.001;
  ASSERT_EQ(tenonSessionSetLimits(session, &limits), nullptr);
  EXPECT_EQ(Call(3, EndlessLoop).run(session).code, TENON_TIMED_OUT);

  // The result and the sum each take 16 bytes for a row.
  limits.seconds = 600;
  limits.bytes = 3200;
  ASSERT_EQ(tenonSessionSetLimits(session, &limits), nullptr);
  Outcome refused = Call(101).run(session);
  EXPECT_EQ(refused.code, TENON_OUT_OF_MEMORY);
  EXPECT_THAT(refused.message, HasSubstr("limit is 3200"));
  Call call(100);
  call.run(session);
  EXPECT_TRUE(call.isRight());

  limits.bytes = INT64_MAX;
  ASSERT_EQ(tenonSessionSetLimits(session, &limits), nullptr);
  EXPECT_EQ(Call(3, HugeArena).run(session).code, TENON_OUT_OF_MEMORY);
  EXPECT_EQ(Call(3).run(session).code, TENON_OK);

  limits.seconds = -1;
  EXPECT_EQ(Outcome(tenonSessionSetLimits(session, &limits)).code, TENON_MISUSE);
}

TEST_F(SessionTest, TakesOptionsFromAnOlderAndANewerHeader) {
  TenonLimits older = {offsetof(TenonLimits, bytes), 600, /*bytes=*/1};
  ASSERT_EQ(Outcome(tenonSessionSetLimits(session, &older)).message, "");
  EXPECT_EQ(Call(3).run(session).code, TENON_OK);
  older.size = 0;
  EXPECT_THAT(Outcome(tenonSessionSetLimits(session, &older)).message,
              HasSubstr("tenonLimitsInit"));

  struct {
    TenonLoadOptions known;
    int64_t added;
  } newer = {options, 0};
  newer.known.size = sizeof(newer);
  TenonModel *other = nullptr;
  ASSERT_EQ(Outcome(tenonModelLoad(path.c_str(), &newer.known, &other)).message, "");
  EXPECT_EQ(tenonModelThreads(other), 3);
  tenonModelDestroy(other);
  newer.added = 1;
  EXPECT_EQ(Outcome(tenonModelLoad(path.c_str(), &newer.known, &other)).code, TENON_UNSUPPORTED);
}

TEST_F(SessionTest, ManyThreadsShareOneModel) {
  std::vector<std::jthread> callers;
  for (int64_t caller = 0; caller < 6; ++caller)
    callers.emplace_back([&, caller] {
      TenonSession *own;
      ASSERT_EQ(tenonSessionCreate(model, &own), nullptr);
      for (int64_t turn = 0; turn < 300; ++turn) {
        Call call((turn * 37 + caller * 501) % 3000);
        call.run(own);
        EXPECT_TRUE(call.isRight());
      }
      tenonSessionDestroy(own);
    });
}

TEST_F(SessionTest, SteadyStateTouchesNoNewPages) {
  if (__has_feature(address_sanitizer))
    GTEST_SKIP() << "ASan's allocator holds freed memory back";
  Call call(200'000);
  auto faultsAfter = [&](int calls) {
    while (calls--) {
      call.run(session);
      tenonOutputFree(std::exchange(call.output.data, nullptr));
    }
    rusage usage;
    getrusage(RUSAGE_SELF, &usage);
    return usage.ru_minflt;
  };
  int64_t warm = faultsAfter(3);
  EXPECT_LT(faultsAfter(100) - warm, 50);
}

TEST_F(SessionTest, RunsInAForkedChild) {
  Call(1000).run(session);
  pid_t child = fork();
  if (child == 0) {
    Call call(1000);
    call.run(session);
    tenonSessionDestroy(session);
    tenonModelDestroy(model);
    _exit(call.isRight() ? 0 : 1);
  }
  int status = -1;
  waitpid(child, &status, 0);
  EXPECT_EQ(status, 0);
}

TEST_F(SessionTest, RefusesANegativeNumberOfThreads) {
  options.threads = -2;
  EXPECT_THAT(load().message, AllOf(HasSubstr("threads"), HasSubstr("-2")));
}

} // namespace
} // namespace tenon::test
