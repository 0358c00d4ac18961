#include "cpu/kernels/attention/TileProduct.h"

#include "cpu/kernels/gemm/Rounding.h"

namespace tenon::cpu {

TileProduct::TileProduct(BodyEmitter &body, EmitContext &context, DotOp dot, Dim height,
                         Dim mostRows, Dim depth, Dim rowFloats)
    : body(body), rowFloats(rowFloats),
      left(body.scratch(ceilDiv(mostRows, panelWidth) * panelWidth * rowFloats * sizeof(float))),
      macrokernel(context, height, Dim::fresh("queries"), dot.getSpec()),
      runs(body.scratch((mostRows + macrokernel.mr()) * sizeof(void *))) {
  if (macrokernel.isInt16())
    int16.emplace(body, context, macrokernel, depth, 1, mostRows);
}

void TileProduct::finishLeft(Val height) {
  Code &code = left.code();
  code.loop(code.word(0), height, 1, [&](Val row) {
    code.store(leftAt(row, code.word(0)), code.at(runs, code.getPtrTy(), row));
  });
  if (int16)
    int16->roundRows(runs, code.word(0), code.word(0), height);
}

Val TileProduct::largestInLeft(Val height, Val length) {
  return largestMagnitude(left, height, body.index(rowFloats), length);
}

void TileProduct::multiply(const Operands &given) {
  Code &code = left.code();
  auto sumsOf = [&](Val row) { return code.atFloat(given.sums, row * given.sumStride); };
  if (int16)
    return int16->multiply({code.word(0), given.height, given.width, given.panels, Val(),
                            given.sumStride, given.continues},
                           sumsOf, nullptr);
  code.loop(code.word(0), ceilQuotient(given.height, macrokernel.mr()), 1, [&](Val strip) {
    auto [top, bottom] = macrokernel.locateStrip(strip, given.height);
    macrokernel.emit({code.at(runs, code.getPtrTy(), top), code.word(1), given.depth, given.panels,
                      given.panelStride, sumsOf(top), given.sumStride,
                      code.val(code.getInt1(given.continues)), bottom - top, given.width},
                     strip, {Val(), code.word(0)});
  });
}

Val largestMagnitude(Val floats, Val count, Val stride, Val length) {
  Code &code = floats.code();
  Val zeros = code.zeros(panelWidth);
  auto addRun = [&](Val run, ArrayRef<Val> start) {
    return code.loop(code.word(0), length, panelWidth, start, [&](Val k, ArrayRef<Val> before) {
      Val values = code.load(zeros.type(), code.atFloat(floats, run * stride + k));
      return Vals{atLeast(before[0], magnitudeBits(values))};
    });
  };
  Val lanes = code.loop(code.word(0), count, 1, magnitudeBits(zeros), addRun)[0];
  return code.val(code.CreateIntMaxReduce(lanes, /*IsSigned=*/true)).bitcast(code.getFloatTy());
}

} // namespace tenon::cpu
