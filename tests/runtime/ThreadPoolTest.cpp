#include "ThreadPool.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <random>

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
    ThreadPool pool(threads);
    checkRandomKernels(pool, threads);
  }
}

TEST(ThreadPoolTest, ServesCallersAtOnce) {
  ThreadPool pool(3);
  std::vector<std::jthread> callers;
  for (unsigned seed = 0; seed < 4; ++seed)
    callers.emplace_back(checkRandomKernels, std::ref(pool), seed);
}

TEST(ThreadPoolTest, WakesSleepingWorkersForTheirOwnRanges) {
  ThreadPool pool(4);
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
  ThreadPool pool(2);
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
  ThreadPool pool(2);
  TenonContext context{};
  std::atomic<int> done = 0;
  parallelFor(pool, context, 1000, 1, [&](int64_t, int64_t, int64_t) {
    std::atomic_ref(context.status).store(TENON_ABI_CHECK_FAILED);
    ++done;
  });
  EXPECT_LE(done, 2);
}

TEST(ThreadPoolTest, IsSharedBetweenModelsOfOneSize) {
  std::shared_ptr<ThreadPool> pool = ThreadPool::shared(2);
  EXPECT_EQ(pool, ThreadPool::shared(2));
  EXPECT_EQ(ThreadPool::shared(3)->threads(), 3);
}

} // namespace
} // namespace tenon::runtime
