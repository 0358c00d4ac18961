// Partitions at constant sizes, with plain numbers in place of emitted code.

#include "cpu/partition/Attention.h"
#include "cpu/partition/Convolution.h"
#include "cpu/partition/Gemm.h"
#include "cpu/partition/InPlaceGemm.h"
#include "cpu/partition/Rows.h"

#include <gtest/gtest.h>
#include <queue>
#include <set>

namespace tenon::cpu {
namespace {

constexpr int64_t mostThreads = 64;

struct Number {
  int64_t value;

  friend Number operator+(Number a, Number b) { return {a.value + b.value}; }
  friend Number operator-(Number a, Number b) { return {a.value - b.value}; }
  friend Number operator*(Number a, Number b) { return {a.value * b.value}; }
  friend bool operator>=(Number a, Number b) { return a.value >= b.value; }
  friend Number quotient(Number a, Number b) { return {a.value / b.value}; }
  friend Number atMost(Number a, Number b) { return {std::min(a.value, b.value)}; }
  friend Number select(bool test, Number a, Number b) { return test ? a : b; }
};

Number valueOf(Dim dim) {
  EXPECT_TRUE(dim.constant());
  return {dim.offset()};
}

using Bounds = std::pair<int64_t, int64_t>;
using Box = std::vector<Bounds>;

std::vector<Box> boxesOf(const Partition &partition) {
  std::vector<Box> boxes(valueOf(partition.items()).value);
  for (auto [item, box] : llvm::enumerate(boxes))
    for (auto [begin, end] : partition.locate(Number{static_cast<int64_t>(item)}, valueOf))
      box.emplace_back(begin.value, end.value);
  return boxes;
}

int64_t volumeOf(const Box &box) {
  int64_t volume = 1;
  for (auto [begin, end] : box)
    volume *= end - begin;
  return volume;
}

/// Each element of `extents` is in exactly one item, and no item is empty or above `largest`.
void expectCover(const Partition &partition, ArrayRef<int64_t> extents,
                 ArrayRef<int64_t> largest = {}) {
  std::vector<Box> boxes = boxesOf(partition);
  if (llvm::is_contained(extents, 0)) {
    EXPECT_TRUE(boxes.empty());
    return;
  }
  EXPECT_EQ(std::set(boxes.begin(), boxes.end()).size(), boxes.size());
  size_t cells = 1;
  for (auto [axis, extent] : llvm::enumerate(extents)) {
    std::set<Bounds> parts;
    for (const Box &box : boxes)
      parts.insert(box[axis]);
    int64_t reached = 0;
    for (auto [begin, end] : parts) {
      EXPECT_EQ(begin, reached);
      EXPECT_LT(begin, end);
      EXPECT_LE(end - begin, largest.empty() ? extent : largest[axis]);
      reached = end;
    }
    EXPECT_EQ(reached, extent);
    cells *= parts.size();
  }
  EXPECT_EQ(cells, boxes.size());
}

/// The share of `threads` that is busy on average, if each takes the next grain when it is free.
double balanceOf(const Partition &partition, int64_t threads) {
  std::vector<Box> boxes = boxesOf(partition);
  std::priority_queue<int64_t, std::vector<int64_t>, std::greater<>> loads(
      {}, std::vector<int64_t>(threads));
  int64_t total = 0, longest = 0;
  for (ArrayRef rest(boxes); !rest.empty();) {
    ArrayRef<Box> grain = rest.take_front(valueOf(partition.grain).value);
    rest = rest.drop_front(grain.size());
    int64_t work = llvm::sum_of(llvm::map_range(grain, volumeOf));
    int64_t load = loads.top() + work;
    loads.pop();
    loads.push(load);
    total += work;
    longest = std::max(longest, load);
  }
  return static_cast<double>(total) / static_cast<double>(longest * threads);
}

void forEachMachine(function_ref<void(const Machine &, int64_t threads)> visit) {
  for (int64_t threads = 1; threads <= mostThreads; ++threads) {
    SCOPED_TRACE(format("{0} threads", threads));
    visit({threads}, threads);
  }
}

TEST(Partitions, AGemmCoversItsResultOnceInBlocksThatFitTheirBuffer) {
  for (int64_t mr : {2, 6, 16})
    for (int64_t batches : {0, 1, 3})
      for (int64_t m : {0, 1, 7, 37, 145, 1500})
        for (int64_t n : {0, 1, 65, 1000})
          forEachMachine([&](const Machine &machine, int64_t) {
            SCOPED_TRACE(format("{0} x [{1}, {2}], MR {3}", batches, m, n, mr));
            GemmShape shape{batches, m, n, 384, mr, 64};
            expectCover(partitionGemm(shape, machine), {batches, m, n}, {1, mostBlockRows(mr), 64});
            expectCover(partitionGemmByRows(shape, machine), {batches, m, n},
                        {1, mostBlockRows(mr), n});
          });
}

TEST(Partitions, AGemmInPlaceCoversItsResultOnceInBlocksThatFitTheirBuffer) {
  for (int64_t m : {0, 1, 17, 128, 129, 1500})
    for (int64_t n : {128, 1000})
      forEachMachine([&](const Machine &machine, int64_t) {
        SCOPED_TRACE(format("[{0}, {1}]", m, n));
        expectCover(partitionTransposedGemm(m, n, 384, machine), {m, n},
                    {mostTransposedRows, transposedBlockColumns});
        expectCover(partitionOuterProducts(n, 384, machine), {n}, {mostOuterColumns});
      });
}

TEST(Partitions, AGemvCoversItsColumnsInBlocksThatFitTheirBuffer) {
  for (int64_t n : {1, 17, 576, 49152})
    forEachMachine([&](const Machine &machine, int64_t) {
      int64_t room = mostBlockRows(6) * mostBlockColumns / 6;
      expectCover(partitionGemm({1, 6, n, 576, 6, 64, 0}, machine), {1, 6, n}, {1, 6, room});
    });
}

TEST(Partitions, ConvolutionsCoverTheirResultsOnce) {
  for (int64_t size : {0, 1, 16, 49, 200, 784}) {
    forEachMachine([&](const Machine &machine, int64_t) {
      expectCover(partitionWinograd(size, 24, 6, machine), size, 24);
    });
    for (int64_t channels : {8, 300})
      expectCover(partitionDepthwise({{2, 5}, size, channels, channels >= 256, 9, 8}),
                  {2, channels, 5, size});
  }
}

TEST(Partitions, RowKernelsCoverTheirRowsOnce) {
  for (int64_t rows : {0, 1, 13, 1500}) {
    forEachMachine([&](const Machine &machine, int64_t) {
      for (int64_t batches : {0, 1, 12})
        for (bool hasGemm : {false, true})
          expectCover(partitionGroup({batches, rows, 128, 6, hasGemm}, machine), {batches, rows});
    });
    expectCover(partitionLoops({3, rows}, 2, true, 64), {3, rows}, {1, 64});
    expectCover(partitionTransposing({100, 2, rows}, 0, 64), {100, 2, rows});
    expectCover(partitionLoops({rows, 100}, 1, false, 64), {rows});
  }
}

TEST(Partitions, AttentionCoversItsQueriesAndKeysOnce) {
  for (int64_t batches : {0, 1, 12})
    for (int64_t length : {1, 13, 197, 1025, 4097}) {
      AttentionShape shape{batches, length, length, 64, 64};
      forEachMachine([&](const Machine &machine, int64_t) {
        expectCover(partitionQueries(shape, machine), {batches, length},
                    {1, valueOf(mostItemQueries(shape, machine.caches)).value});
      });
      expectCover(partitionKeys(shape), {batches, length}, {1, mostDecodingKeys});
    }
}

TEST(Partitions, LayersOfUsualSizesKeepMostThreadsBusy) {
  constexpr double least = 0.6;
  const std::array<int64_t, 3> layers[] = {{128, 768, 768},  {128, 3072, 768}, {1024, 384, 1536},
                                           {1500, 384, 384}, {3136, 64, 256},  {196, 1024, 256},
                                           {49, 2048, 512}};
  forEachMachine([&](const Machine &machine, int64_t threads) {
    for (auto [m, n, k] : layers) {
      SCOPED_TRACE(format("[{0}, {1}] x [{1}, {2}]", m, k, n));
      EXPECT_GE(balanceOf(partitionGemm({1, m, n, k, 6, 64}, machine), threads), least);
      EXPECT_GE(balanceOf(partitionGemmByRows({1, m, n, k, 6, 64}, machine), threads), least);
    }
    EXPECT_GE(balanceOf(partitionGemm({1, 1, 4096, 4096, 6, 64, 0}, machine), threads), least);
    for (int64_t tiles : {16, 49, 196, 784})
      EXPECT_GE(balanceOf(valueOf(hasManyWinogradTiles(tiles, 24, 6, machine)).value >= 0
                              ? partitionWinograd(tiles, 24, 6, machine)
                              : partitionGemm({36, tiles, 256, 256, 6, 64}, machine),
                          threads),
                least);
    EXPECT_GE(balanceOf(partitionGroup({12, 512, 512, 6, true}, machine), threads), least);
    EXPECT_GE(balanceOf(partitionQueries({12, 512, 512, 64, 64}, machine), threads), least);
    EXPECT_GE(balanceOf(partitionKeys({3, 3, 8192, 64, 64}), threads), least);
  });
}

TEST(Partitions, ASumIsCutByItsLengthAlone) {
  for (int64_t depth : {1, 16, 576, 577, 3072, 100'003}) {
    Split sum = Split::ofReduction(depth, 576, 16);
    EXPECT_EQ(valueOf(sum.parts).value, llvm::divideCeilSigned(depth, 576));
    forEachMachine([&](const Machine &machine, int64_t) {
      Partition partition = partitionGemm({1, 12, 64, depth, 6, 64}, machine);
      partition.swapsLastAxes = -1;
      partition.axes.push_back(sum);
      expectCover(partition, {1, 12, 64, depth}, {1, 12, 64, 576});
    });
  }
}

} // namespace
} // namespace tenon::cpu
