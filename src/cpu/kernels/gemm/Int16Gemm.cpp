#include "cpu/kernels/gemm/Int16Gemm.h"

namespace tenon::cpu {

Int16Gemm::Int16Gemm(BodyEmitter &body, EmitContext &context, Macrokernel &macrokernel, Dim run,
                     int64_t taps, Dim mostRows)
    : body(body), context(context), macrokernel(macrokernel),
      blocks(run, macrokernel.int16Layout()), taps(taps),
      rows(body.scratch(mostRows * rowStride() * sizeof(float))) {}

Int16Sizes Int16Gemm::sizes() {
  return {body.index(blocks.run), body.index(blocks.count), body.index(blocks.words),
          blocks.layout};
}

Dim Int16Gemm::blocksInKBlock() const {
  Dim all = blocks.count * taps;
  return ceilDiv(all, max(ceilDiv(all * blocks.words, mostBlockDepth(context.target.caches)), 1));
}

std::shared_ptr<DerivedWeight> Int16Gemm::weightOf(int64_t count, std::function<Array()> floats,
                                                   const void *source, int64_t form) const {
  // The same floats are cut into other blocks by a product with other runs, or another layout.
  return std::make_shared<DerivedWeight>(
      roundedBytes(count, blocks),
      [floats = std::move(floats), cut = blocks] { return roundWeights(floats(), cut); }, source,
      form + (static_cast<int64_t>(blocks.layout) << 4) + (blocks.run.offset() << 8));
}

void Int16Gemm::roundPanels(Val floats, Val floatStride, Val count, Val panels) {
  cpu::roundPanels(context, sizes(), floats, floatStride, count, panels);
}

void Int16Gemm::roundPanel(Val floats, Val largest, Val norm, Val panel) {
  cpu::roundPanel(sizes(), floats, largest, norm, panel);
}

void Int16Gemm::roundRows(Val runs, Val tap, Val firstRow, Val height, Dim step) {
  Val stride = body.index(rowStride());
  Val first = rows.code().atFloat(rows, firstRow * stride + tap * body.index(blocks.rowWords()));
  cpu::roundRows(context, sizes(), runs, height, first, stride * body.index(step));
}

void Int16Gemm::readQuantized(const PanelFormat &format) {
  quantized = format;
  widened = body.scratch(mostBlockColumns / panelWidth * widenedStride() * sizeof(float));
}

void Int16Gemm::multiply(const Block &block, function_ref<Val(Val)> sumsOf,
                         function_ref<void(Val, Val)> finish) {
  Code &code = rows.code();
  int64_t stripRows = macrokernel.mr();
  Val pointers = code.stackArray(code.getPtrTy(), stripRows);
  Val words = body.index(blocks.words);
  Val all = body.index(blocks.count * taps);
  Val each = body.index(blocksInKBlock());
  Val stride = body.index(quantized ? widenedStride() : panelStride());
  Val strips = ceilQuotient(block.height, stripRows);
  // As the weight is stored.
  int64_t wordBytes = quantized ? 2 * quantized->lineBytes() : panelRowBytes;
  Val panelBytes =
      body.index(quantized ? blocks.run * quantized->lineBytes() : panelStride() * sizeof(float));
  auto panelsFrom = [&](Val first) {
    return code.at(block.panels, code.getInt8Ty(),
                   first * (words + (quantized ? 0 : 1)) * wordBytes);
  };
  code.loop(code.word(0), body.index(kBlocks()), 1, [&](Val number) {
    Val first = number * each;
    Val isLast = first + each >= all;
    Val next = block.upcoming ? select(isLast, block.upcoming, panelsFrom(first + each)) : Val();
    Prefetch prefetch = macrokernel.share(next, wordBytes, panelBytes, strips);
    Val count = atMost(each, all - first);
    if (quantized)
      widenBlocks(context, sizes(), *quantized, {block.panels, block.zeros, block.scales},
                  block.width, first, count, widened, stride);
    code.loop(code.word(0), strips, 1, [&](Val strip) {
      auto [top, bottom] = macrokernel.locateStrip(strip, block.height);
      for (int64_t row : llvm::seq(stripRows))
        code.store(code.atFloat(rows, (block.firstRow + top + row) * body.index(rowStride()) +
                                          first * (words + panelWidth)),
                   code.at(pointers, code.getPtrTy(), code.word(row)));
      macrokernel.emit({pointers, count, words, quantized ? widened : panelsFrom(first), stride,
                        sumsOf(top), block.sumStride, number > (block.continues ? -1 : 0),
                        bottom - top, block.width},
                       strip, prefetch);
      if (finish)
        code.when(isLast, [&] { finish(top, bottom); });
    });
  });
}

} // namespace tenon::cpu
