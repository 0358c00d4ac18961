#include "Argsort.h"
#include "ThreadPool.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <random>

namespace tenon::runtime {
namespace {

TEST(ArgsortTest, OrdersByKeyAndThenByPosition) {
  TenonContext context{};
  context.parallelFor = [](TenonContext *self, TenonTask task, const void *arguments, int64_t count,
                           int64_t grain) {
    ThreadPool({}, 2).run(self, task, arguments, count, grain);
  };
  std::mt19937 random(1);
  constexpr int64_t rows = 30;
  for (auto [length, count] :
       {std::pair(0, 0), {1, 1}, {9, 0}, {500, 3}, {500, 20}, {500, 200}, {500, 500}}) {
    std::vector<int64_t> keys(rows * length), positions(rows * count), expected;
    for (int64_t &key : keys)
      key = static_cast<int64_t>(random() % 50) - 25;
    for (int64_t row = 0; row < rows; ++row) {
      std::vector<int64_t> order(length);
      std::iota(order.begin(), order.end(), 0);
      const int64_t *rowKeys = keys.data() + row * length;
      std::sort(order.begin(), order.end(), [&](int64_t left, int64_t right) {
        return std::pair(rowKeys[left], left) < std::pair(rowKeys[right], right);
      });
      expected.insert(expected.end(), order.begin(), order.begin() + count);
    }
    argsortRows(&context, keys.data(), positions.data(), rows, length, count);
    EXPECT_EQ(positions, expected) << count << " of " << length;
  }
}

TEST(ArgsortTest, GivesUpALongRowOnceTheCallHasStopped) {
  TenonContext context{};
  context.parallelFor = [](TenonContext *self, TenonTask task, const void *arguments, int64_t count,
                           int64_t) { task(self, arguments, 0, count, 0); };
  constexpr int64_t length = 300'000;
  std::vector<int64_t> keys(length), positions(2, -1);
  std::iota(keys.rbegin(), keys.rend(), 0);
  context.status = TENON_ABI_CANCELLED;
  argsortRows(&context, keys.data(), positions.data(), 1, length, 2);
  EXPECT_EQ(positions, (std::vector<int64_t>{-1, -1}));
  context.status = TENON_ABI_OK;
  argsortRows(&context, keys.data(), positions.data(), 1, length, 2);
  EXPECT_EQ(positions, (std::vector<int64_t>{length - 1, length - 2}));
}

} // namespace
} // namespace tenon::runtime
