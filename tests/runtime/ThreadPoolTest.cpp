#include "ThreadPool.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <cfenv>
#include <latch>
#include <random>
#include <set>
#include <sys/wait.h>
#include <unistd.h>

namespace tenon::runtime {
namespace {

using namespace std::chrono_literals;

template <typename Body>
void parallelFor(ThreadPool &pool, TenonContext &context, int64_t count, int64_t grain, Body body) {
  auto task = [](TenonContext *, const void *arguments, int64_t begin, int64_t end,
                 int64_t thread) { (*static_cast<const Body *>(arguments))(begin, end, thread); };
  pool.run(&context, task, &body, count, grain);
}

void checkRandomKernels(ThreadPool &pool, unsigned seed) {
  std::mt19937 random(seed);
  TenonContext context{};
  std::vector<std::atomic<bool>> isInUse(pool.threads());
  for (int turn = 0; turn < 5000; ++turn) {
    int64_t count = random() % 200, grain = 1 + random() % 20;
    std::vector<int> visits(count);
    parallelFor(pool, context, count, grain, [&](int64_t begin, int64_t end, int64_t thread) {
      EXPECT_FALSE(isInUse.at(thread).exchange(true));
      EXPECT_EQ(begin % grain, 0);
      EXPECT_EQ(end, std::min(begin + grain, count));
      for (int64_t item = begin; item < end; ++item)
        ++visits[item];
      isInUse[thread] = false;
    });
    ASSERT_EQ(std::ranges::count(visits, 1), count);
  }
}

TEST(ThreadPoolTest, DoesEveryPieceOnce) {
  for (int64_t threads : {1, 2, 3, 8}) {
    ThreadPool pool({}, threads);
    checkRandomKernels(pool, threads);
  }
}

TEST(ThreadPoolTest, DoesEveryPieceOnceForMoreCallersThanSlots) {
  for (int64_t threads : {2, 3, 5}) {
    ThreadPool pool({}, threads);
    std::vector<std::jthread> callers;
    for (unsigned seed = 0; seed < 5; ++seed)
      callers.emplace_back(checkRandomKernels, std::ref(pool), seed);
  }
}

/// Each caller launches two pieces, and no piece ends before all have started. Returns the number
/// of threads that ran one.
size_t meetInPieces(ThreadPool &pool, int64_t callerCount) {
  std::latch started(2 * callerCount);
  std::vector<std::thread::id> runners(2 * callerCount);
  std::vector<std::jthread> callers;
  for (int64_t caller = 0; caller < callerCount; ++caller)
    callers.emplace_back([&, caller] {
      TenonContext context{};
      parallelFor(pool, context, 2, 1, [&](int64_t piece, int64_t, int64_t thread) {
        EXPECT_EQ(thread, piece);
        runners[2 * caller + piece] = std::this_thread::get_id();
        started.arrive_and_wait();
      });
    });
  callers.clear();
  return std::set(runners.begin(), runners.end()).size();
}

TEST(ThreadPoolTest, HelpsSeveralCallersAtOnce) {
  for (auto [threads, callers] : {std::pair(3, 2), {4, 2}, {6, 4}, {9, 8}, {64, 8}}) {
    ThreadPool pool({}, threads);
    EXPECT_EQ(meetInPieces(pool, callers), 2 * callers);
  }
}

TEST(ThreadPoolTest, HelpsSeveralCallersInAChildThatWasForkedDuringAJob) {
  std::shared_ptr<ThreadPool> pool = ThreadPool::shared({}, 3);
  std::latch started(3), forked(1);
  std::jthread caller([&] {
    TenonContext context{};
    parallelFor(*pool, context, 30, 1, [&](int64_t piece, int64_t, int64_t) {
      if (piece % 10 == 0)
        started.count_down();
      forked.wait();
    });
  });
  started.wait();
  pid_t child = fork();
  if (child == 0)
    _exit(int(meetInPieces(*pool, 2)));
  forked.count_down();
  int status = 0;
  ASSERT_EQ(waitpid(child, &status, 0), child);
  EXPECT_EQ(WEXITSTATUS(status), 4);
}

/// Runs `body` once on each of the pool's threads.
void onEveryThread(ThreadPool &pool, auto body) {
  TenonContext context{};
  std::latch started(pool.threads());
  parallelFor(pool, context, pool.threads(), 1, [&](int64_t, int64_t, int64_t thread) {
    started.arrive_and_wait();
    body(thread);
  });
}

TEST(ThreadPoolTest, GivesEachWorkerTheSameLaneInEveryKernel) {
  ThreadPool pool({}, 5);
  std::vector<std::thread::id> first(5);
  onEveryThread(pool, [&](int64_t thread) { first[thread] = std::this_thread::get_id(); });
  meetInPieces(pool, 4);
  onEveryThread(pool,
                [&](int64_t thread) { EXPECT_EQ(first[thread], std::this_thread::get_id()); });
}

TEST(ThreadPoolTest, RoundsOnEveryThreadAsTheCallerDoes) {
  ThreadPool pool({}, 3);
  for (int mode : {FE_UPWARD, FE_TONEAREST}) {
    std::fesetround(mode);
    onEveryThread(pool, [&](int64_t) {
      volatile float tiny = 1e-20F;
      EXPECT_EQ(1 + tiny > 1, mode == FE_UPWARD);
    });
  }
}

TEST(ThreadPoolTest, KeepsWorkersUnderTheirCacheAndLeavesTheCallerFree) {
  std::vector<int> allowed = allowedCpus(), first = {allowed.front()}, last = {allowed.back()};
  ThreadPool pool({.cores = {{first, 0}, {first, 0}, {last, 1}, {last, 1}}}, 4);
  std::vector<std::vector<int>> masks(4);
  onEveryThread(pool, [&](int64_t thread) { masks[thread] = allowedCpus(); });
  EXPECT_EQ(masks, (std::vector{allowed, first, last, last}));
}

TEST(ThreadPoolTest, WakesSleepingWorkersForTheirOwnRanges) {
  ThreadPool pool({}, 4);
  TenonContext context{};
  for (int turn = 0; turn < 3; ++turn) {
    std::this_thread::sleep_for(20ms);
    std::atomic<int> arrived = 0;
    std::vector<int64_t> firstPiece(4, -1);
    parallelFor(pool, context, 40, 1, [&](int64_t piece, int64_t, int64_t thread) {
      if (firstPiece[thread] >= 0)
        return;
      firstPiece[thread] = piece;
      for (++arrived; arrived < 4;)
        std::this_thread::yield();
    });
    EXPECT_EQ(firstPiece, (std::vector<int64_t>{0, 10, 20, 30}));
  }
}

TEST(ThreadPoolTest, TakesOverThePiecesOfAStalledThread) {
  ThreadPool pool({}, 2);
  TenonContext context{};
  std::atomic<int> done = 0;
  parallelFor(pool, context, 100, 1, [&](int64_t piece, int64_t, int64_t) {
    while (piece == 0 && done < 99)
      std::this_thread::yield();
    ++done;
  });
  EXPECT_EQ(done, 100);
}

TEST(ThreadPoolTest, LeavesOutPiecesAfterAFailure) {
  ThreadPool pool({}, 2);
  TenonContext context{};
  std::atomic<int> done = 0;
  parallelFor(pool, context, 1000, 1, [&](int64_t, int64_t, int64_t) {
    std::atomic_ref(context.status).store(TENON_ABI_CHECK_FAILED);
    ++done;
  });
  EXPECT_LE(done, 2);
}

TEST(ThreadPoolTest, IsSharedBetweenModelsOfOneSize) {
  std::shared_ptr<ThreadPool> pool = ThreadPool::shared({}, 2);
  EXPECT_EQ(pool, ThreadPool::shared({}, 2));
  EXPECT_EQ(ThreadPool::shared({}, 3)->threads(), 3);
}

} // namespace
} // namespace tenon::runtime
