#include "Block.h"
#include "OutputMemory.h"
#include "tenon/abi.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <cstring>
#include <sys/mman.h>

namespace tenon::runtime {
namespace {

int64_t addressOf(const void *data) { return reinterpret_cast<intptr_t>(data); }

TEST(BlockTest, IsAlignedForItsSize) {
  for (int64_t bytes : {0, 1, 1000, 1 << 21, 5'000'001}) {
    Block block(bytes);
    ASSERT_TRUE(block);
    EXPECT_GE(block.size(), bytes);
    EXPECT_EQ(addressOf(block.data()) % (bytes < hugePageBytes ? TENON_ALIGNMENT : hugePageBytes),
              0);
    std::memset(block.data(), 1, block.size());
  }
}

TEST(BlockTest, IsEmptyForAnImpossibleSize) {
  for (int64_t bytes : {int64_t(-1), int64_t(1) << 55, INT64_MAX}) {
    EXPECT_FALSE(Block(withHeadroom(bytes)));
    EXPECT_EQ(allocateOutput(bytes), nullptr);
  }
}

TEST(OutputMemoryTest, ReusesAFreedBlockForASimilarSize) {
  void *first = allocateOutput(3'000'000);
  EXPECT_EQ(addressOf(first) % TENON_ALIGNMENT, 0);
  freeOutput(first);
  void *smaller = allocateOutput(100'000), *similar = allocateOutput(3'003'000);
  EXPECT_NE(smaller, first);
  EXPECT_EQ(similar, first);
  freeOutput(smaller);
  freeOutput(similar);
}

TEST(OutputMemoryTest, GivesBackWhatExceedsItsBound) {
  std::vector<void *> outputs;
  for (int index = 0; index < 10; ++index)
    outputs.push_back(allocateOutput(100'000'000));
  std::ranges::for_each(outputs, freeOutput);
  auto isMapped = [](void *data) {
    return msync(static_cast<char *>(data) - addressOf(data) % hugePageBytes, 1, MS_ASYNC) == 0;
  };
  EXPECT_EQ(std::ranges::count_if(outputs, isMapped), 2);
}

} // namespace
} // namespace tenon::runtime
