#include "cpu/kernels/gemm/MicrokernelEmitter.h"

#include "cpu/kernels/gemm/FastInnerProduct.h"
#include "cpu/kernels/gemm/Int16Blocks.h"
#include "cpu/partition/Gemm.h"

#include "llvm/IR/Module.h"

namespace tenon::cpu {
namespace {

class MicrokernelEmitter {
public:
  MicrokernelEmitter(llvm::Function *function, const Target &target, const Microkernel &microkernel,
                     const TileShape &shape)
      : code(function, target), target(target), microkernel(microkernel),
        isInt16(microkernel.arithmetic == Arithmetic::Int16), shape(shape),
        vectors(shape.panels * panelWidth / target.floatsInRegister),
        word(microkernel.arithmetic == Arithmetic::F32 ? code.getFloatTy() : code.getInt32Ty()),
        vector(llvm::FixedVectorType::get(word, target.floatsInRegister)),
        strip{code.argument(0), code.argument(1), code.argument(2), code.argument(3),
              code.argument(4), code.argument(5), code.argument(6), code.argument(7)},
        prefetchStart(code.argument(8)), prefetchStep(code.argument(9)),
        prefetchStride(code.argument(10)) {}

  void emit() {
    isInt16 ? sumBlocks() : sumTaps();
    code.CreateRetVoid();
  }

private:
  Vals noSums() {
    return Vals(shape.rows * vectors, code.val(llvm::Constant::getNullValue(vector)));
  }

  Vals runsOf(Val tap) {
    return llvm::map_to_vector<4>(llvm::seq(shape.rows), [&](int64_t row) {
      return code.load(code.getPtrTy(),
                       code.at(strip.rows, code.getPtrTy(), tap * target.mr + row));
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
    return shape.turnSteps == 1 || isInt16 ? after : turns(whole, strip.depth, 1, after);
  }

  /// The same for a block with an excess, which is taken off.
  Vals addRunsInCouples(ArrayRef<Val> runs, ArrayRef<Val> start) {
    auto turn = [&](Val k, ArrayRef<Val> before) {
      Vals state(before.drop_back(2));
      Val panels = before.end()[-2], prefetch = before.back();
      for (int64_t offset = 0; offset < fastTurnWords;) {
        int64_t count = startsCouple(offset) ? 2 : 1;
        stepOfWords(count, runs, k + offset, code.atFloat(panels, code.word(offset * panelWidth)),
                    state);
        offset += count;
      }
      // Two words of a quantised weight are at most a line of the cache.
      for (int64_t offset = 0; offset < fastTurnWords; offset += 2) {
        prefetchPanels(prefetch);
        prefetch = code.at(prefetch, code.getInt8Ty(), prefetchStep * 2);
      }
      llvm::append_values(state, code.atFloat(panels, code.word(fastTurnWords * panelWidth)),
                          prefetch);
      return state;
    };
    Vals state(start);
    Val columnExcess = code.atFloat(start.end()[-2], (strip.depth + 1) * panelWidth);
    for (int64_t row : llvm::seq(shape.rows)) {
      Val own = state[row * vectors] - code.load(word, code.atFloat(runs[row], strip.depth + 1));
      for (int64_t column : llvm::seq(vectors))
        state[row * vectors + column] = own - code.load(vector, placeInLine(columnExcess, column));
    }
    return code.loop(code.word(0), strip.depth, fastTurnWords, state, turn);
  }

  /// Gives the same state as `addRuns`, from the microkernel's own loops.
  Vals sumWithOwnLoops(Val taps, function_ref<Vals(Val)> runs, Val panels, Val prefetch) {
    auto prefetchAt = [&](Val line) {
      return code.at(prefetch, code.getInt8Ty(), prefetchStep * line);
    };
    Vals state = microkernel.sumTile({shape.rows, taps, strip.depth, runs, panels,
                                      [&](Val line) { prefetchPanels(prefetchAt(line)); }});
    Val lines = taps * strip.depth;
    llvm::append_values(state, code.atFloat(panels, lines * panelWidth), prefetchAt(lines));
    return state;
  }

  /// Sums that cancel the offset of the right operand. Here the lanes are steps of depth.
  Vals cancellingSums() {
    Val zero = noSums().front();
    Val whole = strip.depth & -target.floatsInRegister;
    auto addTap = [&](Val tap, ArrayRef<Val> excess) {
      Vals runs = runsOf(tap);
      auto addWords = [&](Val begin, Val end, llvm::Type *type, ArrayRef<Val> start) {
        int64_t step = type == vector ? target.floatsInRegister : 1;
        return code.loop(begin, end, step, start, [&](Val k, ArrayRef<Val> before) {
          Vals after;
          for (auto [run, sums] : llvm::zip_equal(runs, before)) {
            Val words = code.load(type, code.atFloat(run, k));
            if (!words.isVector())
              words = code.val(code.CreateInsertElement(zero, words, uint64_t{0}));
            after.push_back(microkernel.multiplyAdd(sums, words, zero));
          }
          return after;
        });
      };
      return addWords(whole, strip.depth, word, addWords(code.word(0), whole, vector, excess));
    };
    Vals sums;
    for (Val excess : code.loop(code.word(0), strip.taps, 1, Vals(shape.rows, zero), addTap))
      sums.append(vectors, zero - code.val(code.CreateAddReduce(excess)));
    return sums;
  }

  /// Earlier sums are added last, so that rounding errors do not grow with the whole depth.
  void storeSums(Val continues, function_ref<Val(size_t number, Val earlier)> total) {
    llvm::Type *type = isInt16 ? vector->getWithNewType(code.getFloatTy()) : vector;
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
    Vals state;
    if (microkernel.sumTile) {
      state = sumWithOwnLoops(
          strip.taps, [&](Val tap) { return runsOf(tap); }, strip.panels, prefetchStart);
    } else {
      state = microkernel.offsetsRight ? cancellingSums() : noSums();
      llvm::append_values(state, strip.panels, prefetchStart);
      state = code.loop(code.word(0), strip.taps, 1, state, [&](Val tap, ArrayRef<Val> before) {
        return addRuns(runsOf(tap), before);
      });
    }
    storeSums(strip.continues, [&](size_t number, Val earlier) {
      return earlier ? state[number] + earlier : state[number];
    });
  }

  void sumBlocks() {
    Int16Layout layout = microkernel.int16Layout;
    Vals places = runsOf(code.word(0));
    llvm::append_values(places, strip.panels, prefetchStart);
    code.loop(code.word(0), strip.taps, 1, places, [&](Val block, ArrayRef<Val> before) {
      ArrayRef<Val> runs = before.drop_back(2);
      Vals state = noSums();
      llvm::append_range(state, before.take_back(2));
      if (microkernel.sumTile)
        state = sumWithOwnLoops(
            code.word(1), [&](Val) { return Vals(runs); }, before.end()[-2], before.back());
      else
        state = hasExcess(layout) ? addRunsInCouples(runs, state) : addRuns(runs, state);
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
        return addBlockSums(state[number], rowScale, columnScales[column], earlier);
      });
      Vals after = llvm::map_to_vector<4>(
          runs, [&](Val run) { return code.atFloat(run, strip.depth + panelWidth); });
      llvm::append_values(after,
                          code.atFloat(scales, code.word(linesAfterCodes(layout) * panelWidth)),
                          state.back());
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

  Val load(llvm::Type *type, Val place, bool isVolatile) {
    Val words = code.load(type, place);
    cast<llvm::LoadInst>(static_cast<llvm::Value *>(words))->setVolatile(isVolatile);
    return words;
  }

  void prefetchPanels(Val first) {
    for (int64_t panel : llvm::seq(shape.fetchedPanels))
      code.prefetch(code.at(first, code.getInt8Ty(), prefetchStride * panel));
  }

  /// `state` is the sums, and then the places in the panels and of the prefetch.
  Vals turn(ArrayRef<Val> runs, Val k, int64_t steps, ArrayRef<Val> state) {
    Vals next(state.drop_back(2));
    Val panels = state[next.size()];
    Val prefetch = state.back();
    for (int64_t offset : llvm::seq(steps))
      step(runs, k + offset, code.atFloat(panels, code.word(offset * panelWidth)), next);
    prefetchPanels(prefetch);
    llvm::append_values(next, code.atFloat(panels, code.word(steps * panelWidth)),
                        code.at(prefetch, code.getInt8Ty(), prefetchStep * steps));
    return next;
  }

  void step(ArrayRef<Val> runs, Val k, Val panels, Vals &sums) {
    bool inHalves = microkernel.half;
    for (int half : llvm::seq(inHalves ? 2 : 1)) {
      Vals right;
      for (int64_t column : llvm::seq(vectors)) {
        // A load for each half leaves the registers to the sums.
        Val words = load(vector, placeInLine(panels, column), /*isVolatile=*/inHalves);
        right.push_back(inHalves ? microkernel.half(words, half) : words);
      }
      for (int64_t row : llvm::seq(shape.rows)) {
        Val left = code.load(word, code.atFloat(runs[row], inHalves ? k * 2 + half : k))
                       .spread(target.floatsInRegister);
        for (int64_t column : llvm::seq(vectors)) {
          Val &sum = sums[row * vectors + column];
          sum = microkernel.multiplyAdd(sum, left, right[column]);
          // Otherwise LLVM adds the two halves first, and spills the sums to hold those.
          if (inHalves)
            sum = opaque(sum);
        }
      }
    }
  }

  /// A step of one word, or of a couple. Four registers of columns at a time, with the rows loaded
  /// anew for each four, take exactly the registers that the sums leave. So LLVM may move nothing.
  void stepOfWords(int64_t count, ArrayRef<Val> runs, Val k, Val panels, Vals &sums) {
    auto loadWords = [&](llvm::Type *type, Val first, int64_t apart) {
      return llvm::map_to_vector<4>(llvm::seq(count), [&](int64_t number) {
        return load(type, code.atFloat(first, code.word(number * apart)), /*isVolatile=*/true)
            .spread(target.floatsInRegister);
      });
    };
    for (int64_t first = 0, across = 4 / count; first < vectors; first += across) {
      SmallVector<Vals> columns;
      for (int64_t column : llvm::seq(first, std::min(first + across, vectors)))
        columns.push_back(loadWords(vector, placeInLine(panels, column), panelWidth));
      for (int64_t row : llvm::seq(shape.rows)) {
        Vals left = loadWords(word, code.atFloat(runs[row], k), 1);
        for (auto [column, right] : llvm::enumerate(columns)) {
          Val &sum = sums[row * vectors + first + column];
          sum = opaque(count == 2 ? addCouple(sum, left, right)
                                  : microkernel.multiplyAdd(sum, left[0], right[0]));
        }
      }
    }
  }

  Code code;
  const Target &target;
  const Microkernel &microkernel;
  bool isInt16;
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

} // namespace

Val widenStrip(EmitContext &context, const Strip &strip) {
  Code &caller = strip.rows.code();
  int64_t mr = context.target.mr, mostWords = mostBlockDepth(context.target.caches);
  auto emitBody = [&](Code &code, ArrayRef<Val> given) {
    Val taps = given[1], depth = given[2];
    auto widen = [&](Val from, Val to, Val begin, Val end, int words) {
      code.loop(begin, end, words, [&](Val k) {
        Val bytes = code.load(llvm::FixedVectorType::get(code.getInt8Ty(), words * bytesInWord),
                              code.atFloat(from, k));
        SmallVector<int> order;
        for (int first = 0; first < words * bytesInWord; first += bytesInWord)
          llvm::append_values(order, first, first + 2, first + 1, first + 3);
        code.store(code.val(code.CreateZExt(code.CreateShuffleVector(bytes, order),
                                            bytes.typeWith(code.getInt16Ty()))),
                   code.atFloat(to, k * 2));
      });
    };
    code.loop(code.word(0), taps, 1, [&](Val tap) {
      code.loop(code.word(0), given[3], 1, [&](Val row) {
        Val from = code.load(code.getPtrTy(), code.at(given[0], code.getPtrTy(), tap * mr + row));
        Val to = code.atFloat(given[4], (row * taps + tap) * depth * 2);
        code.store(to, code.at(given[5], code.getPtrTy(), tap * mr + row));
        widen(from, to, code.word(0), depth & -4, 4);
        widen(from, to, depth & -4, depth, 1);
      });
    });
  };
  Val pointers = caller.stackArray(caller.getPtrTy(), mr * mostBlockTaps);
  context.callShared("widen.strip",
                     {strip.rows, strip.taps, strip.depth, strip.height,
                      caller.stackArray(caller.getInt32Ty(), mr * mostWords * 2), pointers},
                     emitBody);
  return pointers;
}

llvm::FunctionType *microkernelType(llvm::LLVMContext &context) {
  llvm::IRBuilder<> types(context);
  llvm::Type *pointer = types.getPtrTy();
  llvm::Type *word = types.getInt64Ty();
  return llvm::FunctionType::get(
      types.getVoidTy(),
      {pointer, word, word, pointer, word, pointer, word, types.getInt1Ty(), pointer, word, word},
      false);
}

llvm::Function *microkernelFunction(EmitContext &context, const Microkernel &microkernel,
                                    const TileShape &shape) {
  std::string name = format("gemm.{0}.{1}x{2}.steps{3}.fetch{4}", microkernel.name, shape.rows,
                            shape.panels * panelWidth, shape.turnSteps, shape.fetchedPanels);
  if (llvm::Function *function = context.module.getFunction(name))
    return function;
  llvm::FunctionType *type = microkernelType(context.module.getContext());
  llvm::Function *function = context.addFunction(name, type->getReturnType(), type->params());
  MicrokernelEmitter(function, context.target, microkernel, shape).emit();
  return function;
}

} // namespace tenon::cpu
