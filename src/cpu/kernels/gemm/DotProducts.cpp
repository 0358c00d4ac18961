#include "cpu/kernels/gemm/DotProducts.h"

#include "cpu/codegen/Conversions.h"
#include "cpu/kernels/gemm/MicrokernelEmitter.h"
#include "cpu/kernels/gemm/WeightInPlace.h"

namespace tenon::cpu {
namespace {

constexpr int64_t tileColumns = 4;

class DotProductEmitter {
public:
  DotProductEmitter(Code &code, const DotProducts &operands, int64_t depth, DType dtype)
      : code(code), operands(operands), depth(depth), dtype(dtype),
        lanes(code.target().floatsInRegister),
        // A row takes a register for its floats and one for each sum. One more holds a column's
        // floats, and without FMA one holds the product.
        tileRows((code.target().vectorRegisters - (code.target().hasFusedMultiplyAdd() ? 1 : 2)) /
                 (tileColumns + 1)),
        // The columns of a K block stay in L1 while the rows pass.
        kBlock(Split::ofReduction(
                   depth, code.target().caches.l1 * 3 / 8 / tileColumns / bytesInWord, panelWidth)
                   .unit.offset()) {}

  void emit() {
    // The tiles of these columns share the prefetching of the next ones, in the order of memory.
    Val tiles = ceilQuotient(operands.height, tileRows);
    prefetchStep = ceilQuotient(code.word(tileColumns * bytesOf(dtype)), atLeast(tiles, 1));
    code.loop(code.word(0), operands.width, tileColumns, [&](Val column) {
      auto runOf = [&](Val number) {
        return code.at(operands.columns, storageType(code, dtype), number * operands.columnStride);
      };
      // Past the last column, that one is repeated.
      Vals columns = llvm::map_to_vector<4>(llvm::seq(tileColumns), [&](int64_t offset) {
        return runOf(atMost(column + offset, operands.width - 1));
      });
      code.loop(code.word(0), code.word(depth), kBlock, [&](Val start) {
        Range<Val> steps{start, atMost(start + kBlock, depth)};
        code.loop(code.word(0), tiles, 1, [&](Val tile) {
          Val upcoming = code.at(runOf(column + tileColumns), code.getInt8Ty(),
                                 (start * tiles + tile * (steps.end - start)) * prefetchStep);
          Val top = tile * tileRows;
          for (int64_t height = 1; height <= tileRows; ++height)
            code.when(isEqual(atMost(operands.height - top, tileRows), height), [&] {
              store(sumTile(top, height, columns, steps, upcoming), top, column, start > 0);
            });
        });
      });
    });
  }

private:
  /// Gives a vector of partial sums for each row and column.
  Vals sumTile(Val top, int64_t height, ArrayRef<Val> columns, Range<Val> steps, Val upcoming) {
    Vals rows = llvm::map_to_vector<4>(llvm::seq(height), [&](int64_t row) {
      return code.load(code.getPtrTy(), code.at(operands.rows, code.getPtrTy(), top + row));
    });
    auto turn = [&](Val k, int64_t count, ArrayRef<Val> before) {
      Vals sums(before);
      for (int64_t offset = 0; offset < count; offset += lanes) {
        Vals left = llvm::map_to_vector<4>(
            rows, [&](Val run) { return load(run, DType::F32, k + offset, count - offset); });
        for (auto [column, run] : llvm::enumerate(columns)) {
          Val right = load(run, dtype, k + offset, count - offset);
          for (auto [row, floats] : llvm::enumerate(left))
            sums[row * tileColumns + column] = fma(floats, right, sums[row * tileColumns + column]);
        }
      }
      return sums;
    };
    Val whole = steps.end & -panelWidth;
    auto turns = [&](int64_t fetches) {
      return code.loop(
          steps.begin, whole, panelWidth, Vals(height * tileColumns, code.zeros(lanes)),
          [&](Val k, ArrayRef<Val> before) {
            Val next = code.at(upcoming, code.getInt8Ty(), (k - steps.begin) * prefetchStep);
            for (int64_t line : llvm::seq(fetches))
              code.prefetch(code.atByte(next, line * panelRowBytes));
            return turn(k, panelWidth, before);
          });
    };
    Vals sums = code.choose(
        prefetchStep <= bytesInWord, [&] { return turns(1); },
        [&] { return turns(tileColumns * bytesOf(dtype) / bytesInWord); });
    if (depth % panelWidth == 0)
      return sums;
    return code.choose(
        whole < steps.end, [&] { return turn(whole, depth % panelWidth, sums); },
        [&] { return sums; });
  }

  Val load(Val run, DType stored, Val k, int64_t count) {
    return loadWidened(code.at(run, storageType(code, stored), k), stored, lanes, count);
  }

  void store(ArrayRef<Val> sums, Val top, Val column, Val continues) {
    for (Val row = top; !sums.empty(); row = row + 1, sums = sums.drop_front(tileColumns)) {
      Val totals =
          reduceEach(Vals(sums.take_front(tileColumns)), [](Val a, Val b) { return a + b; });
      Val place = code.atFloat(operands.sums, row * operands.sumStride + column);
      code.store(select(continues, totals + code.load(totals.type(), place), totals), place);
    }
  }

  Code &code;
  DotProducts operands;
  int64_t depth;
  DType dtype;
  int64_t lanes;
  int64_t tileRows;
  int64_t kBlock;
  /// In bytes, for each step of depth.
  Val prefetchStep;
};

} // namespace

void emitDotProducts(EmitContext &context, const DotProducts &operands, int64_t depth,
                     DType dtype) {
  auto [rows, height, columns, columnStride, width, sums, sumStride] = operands;
  context.callShared(format("gemm.dots.{0}.{1}", nameOf(dtype), depth),
                     {rows, height, columns, columnStride, width, sums, sumStride},
                     [&](Code &code, ArrayRef<Val> given) {
                       DotProductEmitter(
                           code,
                           {given[0], given[1], given[2], given[3], given[4], given[5], given[6]},
                           depth, dtype)
                           .emit();
                     });
}

} // namespace tenon::cpu
