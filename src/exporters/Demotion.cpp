#include "exporters/Demotion.h"

#include "core/ir/Ops.h"

#include "llvm/ADT/MapVector.h"

namespace tenon::exporters {
namespace {

/// What the ops of one source node do in 64-bit integers, or in f64.
struct Detour {
  bool comesFromWords = false;
  bool returnsToWords = false;
  bool sums = false;
  bool divides = false;
};

bool isWord(DType dtype) { return dtype == DType::I32 || dtype == DType::U32; }

/// Sort keys and sign tests read the bits of an `f64` in a way that those of an `f32` allow too.
bool needsOnlyOrder(MapOp bitcast) {
  return !isFloat(dtypeOf(bitcast)) && llvm::all_of(bitcast->getUsers(), [](mlir::Operation *user) {
    auto map = dyn_cast<MapOp>(user);
    return map &&
           llvm::is_contained({Function::Neg, Function::Select, Function::Less}, map.getFunction());
  });
}

void checkBitcast(MapOp op, const Types &types) {
  DType from = dtypeOf(op.getInputs().back());
  DType to = dtypeOf(op);
  if (isFloat(from) != isFloat(to) &&
      (types.demoted(from) != from ? !needsOnlyOrder(op) : types.demoted(to) != to))
    fail("{0}: it works on the bits of 64-bit numbers, so --demote cannot narrow them",
         describe(op.getLoc()));
}

} // namespace

void checkDemotion(mlir::func::FuncOp function, const Types &types) {
  llvm::MapVector<std::pair<mlir::Location, int>, Detour> detours;
  SmallVector<MapOp> bitcasts;
  function.walk([&](mlir::Operation *op) {
    if (!isa<MapOp, ReduceOp, UpdateOp>(op))
      return;
    auto note = [&](DType wide, bool Detour::*fact) {
      if (types.demoted(wide) != wide)
        detours[{op->getLoc(), isFloat(wide)}].*fact = true;
    };
    DType to = dtypeOf(op->getResult(0));
    auto map = dyn_cast<MapOp>(op);
    if (!map)
      return note(to, &Detour::sums);
    DType from = dtypeOf(map.getInputs().back());
    if (map.getFunction() == Function::Bitcast)
      bitcasts.push_back(map);
    else if (map.getFunction() == Function::Div)
      note(to, &Detour::divides);
    else if (map.getFunction() == Function::Convert && isWord(from))
      note(to, &Detour::comesFromWords);
    else if (map.getFunction() == Function::Convert && isWord(to))
      note(from, &Detour::returnsToWords);
  });
  for (MapOp op : bitcasts)
    checkBitcast(op, types);
  // An f32 cannot hold a word. Integers wrap alike at any width, until they are divided.
  for (const auto &[key, detour] : detours)
    if (auto [node, isReal] = key; detour.comesFromWords && detour.returnsToWords &&
                                   (isReal || (detour.sums && detour.divides)))
      fail("{0}: its 32-bit result needs {1} on the way, so --demote cannot narrow that; cast its "
           "input to a float in the model, or do not demote {1}",
           describe(node), isReal ? "f64" : "i64");
}

} // namespace tenon::exporters
