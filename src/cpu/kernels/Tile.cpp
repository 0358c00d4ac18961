#include "cpu/kernels/Tile.h"

#include "cpu/passes/Passes.h"

#include "llvm/IR/Module.h"

namespace tenon::cpu {
namespace {

SmallVector<llvm::Type *> parameterTypes(llvm::LLVMContext &context) {
  llvm::IRBuilder<> types(context);
  llvm::Type *pointer = types.getPtrTy();
  llvm::Type *word = types.getInt64Ty();
  return {pointer, word, word, pointer, word, pointer, types.getInt1Ty(), pointer, word};
}

class Tile {
public:
  Tile(llvm::Function *function, const Target &target, int64_t rows, int64_t panels)
      : code(function), target(target), rows(rows),
        vectors(panels * panelWidth / target.floatsInRegister),
        vector(llvm::FixedVectorType::get(code.getFloatTy(), target.floatsInRegister)),
        call{code.argument(0), code.argument(1), code.argument(2),
             code.argument(3), code.argument(4), code.argument(5),
             code.argument(6), code.argument(7), code.argument(8)} {}

  void emit() {
    Vals state = code.choose(
        call.continues,
        [&] { return forEachSum([&](Val place) { return code.load(vector, place); }); },
        [&] { return Vals(rows * vectors, code.val(llvm::Constant::getNullValue(vector))); });
    llvm::append_values(state, call.panels, call.prefetch);
    state = code.loop(code.word(0), call.taps, 1, state, [&](Val tap, ArrayRef<Val> before) {
      Vals runs;
      for (int64_t row : llvm::seq(rows))
        runs.push_back(code.load(code.getPtrTy(),
                                 code.at(call.rows, code.getPtrTy(), tap * target.tileRows + row)));
      return code.loop(code.word(0), call.depth, 1, before,
                       [&](Val k, ArrayRef<Val> now) { return step(runs, k, now); });
    });
    const Val *next = state.begin();
    forEachSum([&](Val place) {
      code.store(*next++, place);
      return place;
    });
    code.CreateRetVoid();
  }

private:
  Val floatAt(Val pointer, Val offset) { return code.at(pointer, code.getFloatTy(), offset); }

  Vals forEachSum(function_ref<Val(Val place)> visit) {
    Vals results;
    for (int64_t row : llvm::seq(rows))
      for (int64_t column : llvm::seq(vectors))
        results.push_back(visit(
            floatAt(call.sums, code.word(row * blockColumns + column * target.floatsInRegister))));
    return results;
  }

  /// `state` is the sums, and then the places in the panels and of the prefetch.
  Vals step(ArrayRef<Val> runs, Val k, ArrayRef<Val> state) {
    Vals next(state.drop_back(2));
    Val panels = state[next.size()];
    Val prefetch = state.back();
    Vals right;
    for (int64_t column = 0; column < vectors * target.floatsInRegister;
         column += target.floatsInRegister)
      right.push_back(code.load(
          vector, floatAt(panels, call.panelStride * (column / panelWidth) + column % panelWidth)));
    for (int64_t row : llvm::seq(rows)) {
      Val left =
          code.load(code.getFloatTy(), floatAt(runs[row], k)).spread(target.floatsInRegister);
      for (int64_t column : llvm::seq(vectors))
        next[row * vectors + column] = fma(left, right[column], next[row * vectors + column]);
    }
    // A read of data, into the second-level cache.
    code.CreateIntrinsic(llvm::Intrinsic::prefetch, code.getPtrTy(),
                         {prefetch, code.getInt32(0), code.getInt32(2), code.getInt32(1)});
    llvm::append_values(next, floatAt(panels, code.word(panelWidth)),
                        code.at(prefetch, code.getInt8Ty(), call.prefetchStep));
    return next;
  }

  Code code;
  const Target &target;
  int64_t rows;
  /// Registers in a row.
  int64_t vectors;
  llvm::Type *vector;
  TileCall call;
};

} // namespace

llvm::Function *tileFunction(Workshop &workshop, int64_t rows, int64_t panels) {
  std::string name = format("tile.{0}x{1}", rows, panels * panelWidth);
  if (llvm::Function *function = workshop.module.getFunction(name))
    return function;
  llvm::LLVMContext &context = workshop.module.getContext();
  llvm::Function *function =
      workshop.addFunction(name, llvm::Type::getVoidTy(context), parameterTypes(context));
  Tile(function, workshop.target, rows, panels).emit();
  return function;
}

void callTile(Val function, const TileCall &call) {
  Code &code = function.code();
  code.CreateCall(
      llvm::FunctionType::get(code.getVoidTy(), parameterTypes(code.getContext()), false), function,
      {call.rows, call.taps, call.depth, call.panels, call.panelStride, call.sums, call.continues,
       call.prefetch, call.prefetchStep});
}

} // namespace tenon::cpu
