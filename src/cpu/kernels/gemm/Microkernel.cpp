#include "cpu/kernels/gemm/Microkernel.h"

#include "cpu/codegen/Conversions.h"
#include "cpu/codegen/Instructions.h"
#include "cpu/kernels/gemm/Int16Blocks.h"

#include "llvm/IR/Module.h"

namespace tenon::cpu {
namespace {

using enum Multiplication;

constexpr int64_t mostBlockPanels = blockColumns / panelWidth;
/// With fewer in a turn of the loop, a core that issues four instructions a cycle spends too many
/// of them on counting.
constexpr int64_t turnProducts = 48;

llvm::FunctionType *tileType(llvm::LLVMContext &context) {
  llvm::IRBuilder<> types(context);
  llvm::Type *pointer = types.getPtrTy();
  llvm::Type *word = types.getInt64Ty();
  return llvm::FunctionType::get(
      types.getVoidTy(),
      {pointer, word, word, pointer, word, pointer, word, types.getInt1Ty(), pointer, word, word},
      false);
}

struct TileShape {
  int64_t rows;
  int64_t panels;
  /// How many panels it prefetches from at once.
  int64_t fetchedPanels;
  Multiplication multiplication;
  /// The steps of depth in a turn of its loop. Each turn prefetches once.
  int64_t turnSteps = 1;
};

class Tile {
public:
  Tile(llvm::Function *function, const Target &target, const TileShape &shape)
      : code(function, target), target(target), shape(shape),
        vectors(shape.panels * panelWidth / target.floatsInRegister),
        word(shape.multiplication == Floats ? code.getFloatTy() : code.getInt32Ty()),
        vector(llvm::FixedVectorType::get(word, target.floatsInRegister)),
        strip{code.argument(0), code.argument(1), code.argument(2), code.argument(3),
              code.argument(4), code.argument(5), code.argument(6), code.argument(7)},
        prefetchStart(code.argument(8)), prefetchStep(code.argument(9)),
        prefetchStride(code.argument(10)) {}

  void emit() {
    shape.multiplication == Int16Pairs ? sumBlocks() : sumTaps();
    code.CreateRetVoid();
  }

private:
  Vals noSums() {
    return Vals(shape.rows * vectors, code.val(llvm::Constant::getNullValue(vector)));
  }

  Vals runsOf(Val tap) {
    return llvm::map_to_vector<4>(llvm::seq(shape.rows), [&](int64_t row) {
      return code.load(code.getPtrTy(),
                       code.at(strip.rows, code.getPtrTy(), tap * target.tileRows + row));
    });
  }

  Vals addRuns(ArrayRef<Val> runs, ArrayRef<Val> state) {
    auto turns = [&](Val begin, Val end, int64_t steps, ArrayRef<Val> start) {
      return code.loop(begin, end, steps, start,
                       [&](Val k, ArrayRef<Val> now) { return turn(runs, k, steps, now); });
    };
    Val whole = strip.depth & -shape.turnSteps;
    Vals after = turns(code.word(0), whole, shape.turnSteps, state);
    // A block has whole turns.
    return shape.turnSteps == 1 || shape.multiplication == Int16Pairs
               ? after
               : turns(whole, strip.depth, 1, after);
  }

  /// Earlier sums are added last, so that rounding errors do not grow with the whole depth.
  void storeSums(Val continues, function_ref<Val(size_t number, Val earlier)> total) {
    llvm::Type *type =
        shape.multiplication == Int16Pairs ? vector->getWithNewType(code.getFloatTy()) : vector;
    auto storeAll = [&](bool hasEarlier) {
      for (size_t number : llvm::seq<size_t>(shape.rows * vectors)) {
        Val place = placeOfSum(number);
        code.store(total(number, hasEarlier ? code.load(type, place) : Val()), place);
      }
      return Vals();
    };
    code.choose(continues, [&] { return storeAll(true); }, [&] { return storeAll(false); });
  }

  void sumTaps() {
    Vals state = noSums();
    llvm::append_values(state, strip.panels, prefetchStart);
    state = code.loop(code.word(0), strip.taps, 1, state,
                      [&](Val tap, ArrayRef<Val> before) { return addRuns(runsOf(tap), before); });
    storeSums(strip.continues, [&](size_t number, Val earlier) {
      return earlier ? state[number] + earlier : state[number];
    });
  }

  void sumBlocks() {
    Vals places = runsOf(code.word(0));
    llvm::append_values(places, strip.panels, prefetchStart);
    code.loop(code.word(0), strip.taps, 1, places, [&](Val block, ArrayRef<Val> before) {
      ArrayRef<Val> runs = before.drop_back(2);
      Vals state = noSums();
      llvm::append_range(state, before.take_back(2));
      state = addRuns(runs, state);
      Val scales = state.end()[-2];
      Vals columnScales(vectors);
      Val rowScale;
      storeSums(strip.continues | (block > 0), [&](size_t number, Val earlier) {
        auto [row, column] = std::div(static_cast<int64_t>(number), vectors);
        if (row == 0)
          columnScales[column] =
              code.load(vector->getWithNewType(code.getFloatTy()), placeInLine(scales, column));
        if (column == 0)
          rowScale = code.load(code.getFloatTy(), code.atFloat(runs[row], strip.depth));
        Val sum = emitConvert(state[number], DType::I32, DType::F32) * columnScales[column];
        return earlier ? fma(sum, rowScale, earlier) : sum * rowScale;
      });
      Vals after = llvm::map_to_vector<4>(
          runs, [&](Val run) { return code.atFloat(run, strip.depth + panelWidth); });
      llvm::append_values(after, code.atFloat(scales, code.word(panelWidth)), state.back());
      return after;
    });
  }

  /// Where the words of one of a row's registers lie, given the first panel's line.
  Val placeInLine(Val line, int64_t number) {
    auto [panel, column] = std::div(number * target.floatsInRegister, panelWidth);
    return code.atFloat(line, strip.panelStride * panel + column);
  }

  Val placeOfSum(size_t number) {
    auto [row, column] = std::div(static_cast<int64_t>(number), vectors);
    return code.atFloat(strip.sums, strip.sumStride * row + column * target.floatsInRegister);
  }

  /// `state` is the sums, and then the places in the panels and of the prefetch.
  Vals turn(ArrayRef<Val> runs, Val k, int64_t steps, ArrayRef<Val> state) {
    Vals next(state.drop_back(2));
    Val panels = state[next.size()];
    Val prefetch = state.back();
    for (int64_t offset : llvm::seq(steps))
      step(runs, k + offset, code.atFloat(panels, code.word(offset * panelWidth)), next);
    for (int64_t panel : llvm::seq(shape.fetchedPanels))
      code.prefetch(code.at(prefetch, code.getInt8Ty(), prefetchStride * panel));
    llvm::append_values(next, code.atFloat(panels, code.word(steps * panelWidth)),
                        code.at(prefetch, code.getInt8Ty(), prefetchStep * steps));
    return next;
  }

  void step(ArrayRef<Val> runs, Val k, Val panels, Vals &sums) {
    bool inHalves = shape.multiplication == WidenedBytes;
    for (int half : llvm::seq(inHalves ? 2 : 1)) {
      // A load for each half leaves the registers to the sums.
      auto load = [&](llvm::Type *type, Val pointer, bool isSigned) {
        Val words = code.load(type, pointer);
        cast<llvm::LoadInst>(static_cast<llvm::Value *>(words))->setVolatile(inHalves);
        words = words.spread(target.floatsInRegister);
        return inHalves ? widened(words, half, isSigned) : words;
      };
      Vals right;
      for (int64_t column : llvm::seq(vectors))
        right.push_back(load(vector, placeInLine(panels, column), true));
      for (int64_t row : llvm::seq(shape.rows)) {
        Val left = load(word, code.atFloat(runs[row], k), false);
        for (int64_t column : llvm::seq(vectors))
          sums[row * vectors + column] = add(sums[row * vectors + column], left, right[column]);
      }
    }
  }

  Val asVectorOf(Val words, unsigned bits) {
    return code.val(
        code.CreateBitCast(words, llvm::FixedVectorType::get(code.getIntNTy(bits),
                                                             target.floatsInRegister * 32 / bits)));
  }

  /// The even or the odd bytes, as 16 bits. The usual product of bytes without VNNI saturates.
  Val widened(Val words, int half, bool isSigned) {
    Val pairs = asVectorOf(words, 16);
    if (isSigned)
      return (half == 0 ? pairs << 8 : pairs) >> 8;
    return half == 0 ? pairs & 0xff : quotient(pairs, 256);
  }

  Val add(Val sums, Val left, Val right) {
    switch (shape.multiplication) {
    case Floats:
      return fma(left, right, sums);
    case Bytes:
      return addByteProducts(sums, left, right);
    case BytePairs: {
      Val pairs = sumByteProductPairs(left, right);
      return addPairProducts(sums, pairs, pairs.like(1));
    }
    case WidenedBytes:
    case Int16Pairs:
      return addPairProducts(sums, left, right);
    }
    llvm_unreachable("no other multiplication");
  }

  Code code;
  const Target &target;
  TileShape shape;
  /// Registers in a row.
  int64_t vectors;
  llvm::Type *word;
  llvm::Type *vector;
  Strip strip;
  Val prefetchStart;
  /// In bytes, for each step of depth and for each panel.
  Val prefetchStep;
  Val prefetchStride;
};

llvm::Function *tileFunction(EmitContext &context, const TileShape &shape) {
  constexpr const char *names[] = {"f32", "i8", "i7", "i8wide", "i16"};
  std::string name =
      format("tile.{0}.{1}x{2}.steps{3}.fetch{4}", names[static_cast<int>(shape.multiplication)],
             shape.rows, shape.panels * panelWidth, shape.turnSteps, shape.fetchedPanels);
  if (llvm::Function *function = context.module.getFunction(name))
    return function;
  llvm::FunctionType *type = tileType(context.module.getContext());
  llvm::Function *function = context.addFunction(name, type->getReturnType(), type->params());
  Tile(function, context.target, shape).emit();
  return function;
}

/// The sizes of the parts of `total`, when all but the last have the size `whole`.
Sizes partSizes(Dim total, int64_t whole) {
  std::optional<int64_t> known = total.constant();
  Sizes sizes;
  for (int64_t size = whole; size > 0; --size)
    if (!known || (size == whole ? *known >= whole || *known <= 0 : *known % whole == size))
      sizes.push_back(size);
  return sizes;
}

} // namespace

Multiplication multiplicationOf(DotOp dot, const Target &target) {
  if (isFloat(dtypeOf(dot)))
    return multipliesInt16(dot, target) ? Int16Pairs : Floats;
  if (!target.byteProducts.empty())
    return Bytes;
  std::optional<Interval> range = dot.getSpec().range;
  return target.isX86() && range && range->low >= -64 && range->high <= 64 ? BytePairs
                                                                           : WidenedBytes;
}

Tiles::Tiles(EmitContext &context, Dim rows, Dim columns, Multiplication multiplication)
    : context(context), rows(rows), panels(ceilDiv(columns, panelWidth)),
      blockPanels(mostBlockPanels), multiplication(multiplication) {
  // Blocks of about equal width leave no tile with too few sums to keep the pipes full.
  if (std::optional<int64_t> known = panels.constant(); known && *known > 0)
    blockPanels = ceilDiv(*known, ceilDiv(*known, mostBlockPanels)).offset();
  tilePanels = std::min(blockPanels, context.target.tilePanels);
}

int64_t Tiles::blockWidth() const { return blockPanels * panelWidth; }

std::pair<Val, Val> Tiles::locateStrip(Val number, Val count) const {
  int64_t whole = context.target.tileRows;
  auto edge = [&](Val strips) {
    Val below = atLeast(count - strips * whole, 0);
    Val isTooLow = (strips > 0) & (below > 0) & (below < lowestStrip());
    return count - select(isTooLow, (below + whole) >> 1, below);
  };
  return {edge(number), edge(number + 1)};
}

Sizes Tiles::heights() const {
  int64_t whole = context.target.tileRows;
  Sizes sizes = partSizes(rows, whole);
  if (sizes.size() == 2 && sizes.back() < lowestStrip()) {
    int64_t both = whole + sizes.back();
    llvm::append_values(sizes, both / 2, both - both / 2);
  }
  return sizes;
}

Val Tiles::choose(Val height, Val count, int64_t fetchedPanels) {
  Val chosen;
  for (int64_t down : heights())
    for (int64_t across : partSizes(panels, tilePanels)) {
      Val function =
          height.code().val(tileFunction(context, {down, across, fetchedPanels, multiplication}));
      chosen = chosen ? select(isEqual(height, down) & isEqual(count, across), function, chosen)
                      : function;
    }
  return chosen;
}

Val Tiles::unrolled(Val function, Val prefetchStep, int64_t fetchedPanels) {
  const Target &target = context.target;
  TileShape shape{target.tileRows, tilePanels, fetchedPanels, multiplication};
  // On AArch64, and where products and sums are separate instructions, LLVM would spill the sums.
  bool isFused =
      multiplication == Floats || (multiplication == Int16Pairs && !target.byteProducts.empty());
  if (!target.isX86() || !isFused || heights().front() != shape.rows)
    return function;
  Val whole = function.code().val(tileFunction(context, shape));
  shape.turnSteps = llvm::bit_floor<uint64_t>(turnProducts * target.floatsInRegister /
                                              (shape.rows * shape.panels * panelWidth));
  // A longer step would skip lines.
  return select(isEqual(function, whole) & (prefetchStep * shape.turnSteps <= panelRowBytes),
                function.code().val(tileFunction(context, shape)), function);
}

Prefetch Tiles::share(Val panels, int64_t lineBytes, Val panelBytes, Val strips) const {
  // With calls enough, each takes a part of one panel, and otherwise a part of them all.
  Val calls = atLeast(strips, 1) * (blockPanels / tilePanels);
  Val areFew = calls < blockPanels;
  return {
      panels, panelBytes, areFew,
      ceilQuotient(strips.like(lineBytes), select(areFew, calls, quotient(calls, blockPanels)))};
}

void Tiles::emit(const Strip &strip, Val number, const Prefetch &prefetch) {
  Code &code = strip.sums.code();
  Val count = ceilQuotient(strip.width, panelWidth);
  int64_t callsInStrip = blockPanels / tilePanels;
  code.loop(code.word(0), count, tilePanels, [&](Val panel) {
    Val across = atMost(count - panel, tilePanels);
    Val function = choose(strip.height, across, prefetch.panels ? 1 : 0);
    Val fetched = strip.panels;
    Val step = code.word(0);
    if (prefetch.panels) {
      Val call = number * callsInStrip + quotient(panel, tilePanels);
      Val areFew = prefetch.hasFewCalls;
      Vals part = digitsOf(call, {code.word(0), code.word(blockPanels)});
      step = prefetch.step;
      fetched = code.at(prefetch.panels, code.getInt8Ty(),
                        select(areFew, code.word(0), part[1]) * prefetch.panelBytes +
                            select(areFew, call, part[0]) * step * strip.depth * strip.taps);
      if (callsInStrip < blockPanels)
        function = select(areFew, choose(strip.height, across, blockPanels), function);
    }
    code.CreateCall(tileType(code.getContext()), unrolled(function, step, prefetch.panels ? 1 : 0),
                    {strip.rows, strip.taps, strip.depth,
                     code.atFloat(strip.panels, panel * strip.panelStride), strip.panelStride,
                     code.atFloat(strip.sums, panel * panelWidth), strip.sumStride, strip.continues,
                     fetched, step, prefetch.panelBytes});
  });
}

} // namespace tenon::cpu
