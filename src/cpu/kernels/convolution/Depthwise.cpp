/// A convolution in which each channel has its own filter, or each narrow group has a few. The
/// lanes run along the filters. A tile is a few neighbours along the last spatial axis, which share
/// the inputs and weights they load.

#include "cpu/codegen/Conversions.h"
#include "cpu/codegen/Instructions.h"
#include "cpu/kernels/BodyEmitter.h"
#include "cpu/kernels/Kernels.h"
#include "cpu/partition/Convolution.h"

#include "llvm/ADT/MapVector.h"

namespace tenon::cpu {
namespace {

/// Enough sums to fill two pipes of latency 4. With five weights they fit AVX2's registers.
constexpr int64_t widestTile = 8;

/// The widest tile that covers `length` with the least overlap.
int64_t chooseTile(Dim length) {
  std::optional<int64_t> known = length.constant();
  return known && *known > 0 ? ceilDiv(length, ceilDiv(length, widestTile)).offset() : widestTile;
}

class Depthwise {
public:
  Depthwise(GenerateOp kernel, EmitContext &context)
      : task(context, "depthwise"), code(task.code), body(task), facts(context.facts),
        kernel(kernel), dot(dotOf(kernel)), left(dot.getLeft()),
        outer{symbolsIn(kernel.getBody().getArguments()), Dims(shapeOf(kernel))},
        window{symbolsIn(dot.getBody().getArguments()), Dims(dot.getExtents())} {
    channel = outer.indices.pop_back_val();
    channels = outer.extents.pop_back_val();
    x = outer.indices.pop_back_val();
    length = outer.extents.pop_back_val();
    tap = window.indices.pop_back_val();
    taps = window.extents.pop_back_val().offset();

    if (left.fill != 0)
      return;
    // A row of the window that lies in a padding of zeros is left out whole.
    Dims tests(left.guard.kind() == Dim::Kind::Min ? left.guard.operands() : ArrayRef(left.guard));
    left.guard = 1;
    for (Dim test : tests) {
      Dim &guard = test.mentions(x) || test.mentions(tap) ? left.guard : rowGuard;
      guard = guard == 1 ? test : min(guard, test);
    }
  }

  Launch emit() {
    int64_t tile = chooseTile(length);
    bool hasManyChannels = facts.proves(ge(channels, DepthwiseShape::manyChannels));
    Partition partition = partitionDepthwise(
        {outer.extents, length, channels, hasManyChannels, product(dot.getExtents()), tile});
    code.loop(task.begin, task.end, 1, [&](Val item) {
      auto own = body.rangesOf(partition, item);
      ownChannels = own[1];
      own.erase(own.begin() + 1);
      for (auto [index, range] : llvm::zip(outer.indices, own))
        body.setSymbol(index, range.begin);
      auto [begin, end] = own.back();
      Val fits = body.index(length) >= tile;
      code.when(fits, [&] { emitTiles(begin, end, tile); });
      if (!facts.proves(ge(length, tile)))
        code.when(~fits, [&] { emitTiles(begin, end, 1); });
    });
    return task.finish(partition);
  }

private:
  void emitTiles(Val begin, Val end, int64_t tile) {
    // The last tile moves back to fit. So every tile lies inside, which decides most guards.
    Dim first = Dim::fresh("x");
    facts.declare(first, 0, length - tile);
    unsigned lanes = task.context.target.floatsInRegister;
    code.loop(begin, end, tile, [&](Val start) {
      body.setSymbol(first, atMost(start, body.index(length - tile)));
      body.vectorLoop(channel, ownChannels.begin, ownChannels.end, channels, lanes, {},
                      [&](Val, ArrayRef<Val>) {
                        Val zero = emitConstant(code, Array::zeros(dtypeOf(dot), {})).spread(lanes);
                        for (auto [offset, sum] :
                             llvm::enumerate(addRows(first, 0, Vals(tile, zero)))) {
                          body.spell(x, first + offset);
                          body.emitEpilogue(kernel, sum);
                        }
                        return Vals();
                      });
    });
  }

  /// Loops over the window's axes from `axis` on.
  Vals addRows(Dim first, size_t axis, ArrayRef<Val> sums) {
    if (axis == window.indices.size())
      return code.choose(
          body.index(rowGuard) > 0, [&] { return addRow(first, sums); },
          [&] { return Vals(sums); });
    return code.loop(code.word(0), body.index(window.extents[axis]), 1, sums,
                     [&](Val position, ArrayRef<Val> before) {
                       body.setSymbol(window.indices[axis], position);
                       return addRows(first, axis + 1, before);
                     });
  }

  Vals addRow(Dim first, ArrayRef<Val> before) {
    Vals sums(before);
    if (!left.load && left.fill == 0)
      return sums;
    using Use = std::pair<int64_t, int64_t>;
    auto moveTo = [&](Use use) {
      body.spell(x, first + use.first);
      body.spell(tap, use.second);
    };
    // Each input is loaded once, for all the sums and taps that use it.
    llvm::MapVector<std::pair<Dim, Dim>, SmallVector<Use>> inputs;
    for (int64_t offset : llvm::seq(std::ssize(sums)))
      for (int64_t position : llvm::seq(taps)) {
        moveTo({offset, position});
        inputs[{body.resolve(left.load ? left.load.getAddress() : 0), body.resolve(left.guard)}]
            .emplace_back(offset, position);
      }

    Vals weights(taps);
    for (auto &[place, uses] : inputs) {
      moveTo(uses.front());
      Val input = load(left, 0);
      for (auto [offset, position] : uses) {
        if (!weights[position]) {
          body.spell(tap, position);
          weights[position] = load({dot.getRight(), 1}, 1);
        }
        sums[offset] = multiplyAdd(input, weights[position], sums[offset]);
      }
    }
    return sums;
  }

  Val multiplyAdd(Val input, Val weight, Val sum) {
    if (input.isFloat())
      return fma(input, weight, sum);
    // On x86, a multiplication of 32 bits is slower than one of pairs.
    return task.context.target.level == Target::Level::AArch64 ? sum + input * weight
                                                               : addInt16Dot(sum, input, weight);
  }

  /// A byte fills a word. The high half of an unsigned one is 0, so a pair has one product.
  Val load(const GuardedLoad &factor, unsigned side) {
    DType dtype = dtypeOf(yieldedBy(dot.getBody())[side]);
    return emitConvert(body.loadRun(factor, dtype), dtype, dtypeOf(dot));
  }

  Task task;
  Code &code;
  BodyEmitter body;
  Facts &facts;
  GenerateOp kernel;
  DotOp dot;
  GuardedLoad left;
  Dim rowGuard = 1;

  /// The axes of the result and of the window, without those below.
  AxisGroup outer, window;
  // Each index, and its extent.
  Dim channel, channels;
  Dim x, length;
  Dim tap;
  int64_t taps;

  Range<Val> ownChannels;
};

} // namespace

Launch emitDepthwise(Kernel kernel, EmitContext &context) {
  return Depthwise(cast<GenerateOp>(kernel), context).emit();
}

} // namespace tenon::cpu
