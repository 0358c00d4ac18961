#include "cpu/kernels/gemm/Macrokernel.h"

#include "cpu/kernels/gemm/LargePairs.h"

namespace tenon::cpu {
namespace {

constexpr int64_t mostBlockPanels = mostBlockColumns / panelWidth;
/// With fewer in a turn of the loop, a core that issues four instructions a cycle spends too many
/// of them on counting.
constexpr int64_t turnProducts = 48;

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

int64_t turnStepsOf(const TileShape &shape, const Target &target) {
  return static_cast<int64_t>(llvm::bit_floor<uint64_t>(turnProducts * target.floatsInRegister /
                                                        (shape.rows * shape.panels * panelWidth)));
}

Macrokernel::Macrokernel(EmitContext &context, Dim rows, Dim columns, const DotSpec &spec,
                         int64_t mostRows)
    : context(context), rows(rows), panels(ceilDiv(columns, panelWidth)),
      blockPanels(mostBlockPanels), spec(spec),
      microkernel(chooseMicrokernel(spec, context.target,
                                    std::min(mostRows, rows.constant().value_or(anyRows)))) {
  // Blocks of about equal width leave no tile with too few sums to keep the pipes full.
  if (std::optional<int64_t> known = panels.constant(); known && *known > 0)
    blockPanels = ceilDiv(*known, ceilDiv(*known, mostBlockPanels)).offset();
  tilePanels = std::min(blockPanels, context.target.nr / panelWidth);
}

int64_t Macrokernel::blockWidth() const { return blockPanels * panelWidth; }

std::pair<Val, Val> Macrokernel::locateStrip(Val number, Val count) const {
  int64_t whole = mr();
  auto edge = [&](Val strips) {
    Val below = atLeast(count - strips * whole, 0);
    Val isTooLow = (strips > 0) & (below > 0) & (below < lowestStrip());
    return count - select(isTooLow, (below + whole) >> 1, below);
  };
  return {edge(number), edge(number + 1)};
}

Sizes Macrokernel::heights() const {
  int64_t whole = mr();
  Sizes sizes = partSizes(isCutAnywhere ? Dim::fresh("rows") : rows, whole);
  if (sizes.size() == 2 && sizes.back() < lowestStrip()) {
    int64_t both = whole + sizes.back();
    llvm::append_values(sizes, both / 2, both - both / 2);
  }
  return sizes;
}

Val Macrokernel::choose(Val height, Val count, int64_t fetchedPanels, Val saturates) {
  Code &code = height.code();
  auto functionOf = [&](int64_t down, int64_t across) {
    const Microkernel &exact = chooseMicrokernel(spec, context.target, down);
    auto of = [&](const Microkernel &kernel) {
      return code.val(microkernelFunction(context, kernel, {down, across, fetchedPanels}));
    };
    return saturates ? select(saturates, of(*exact.saturating), of(exact)) : of(exact);
  };
  Sizes downs = heights(), acrosses = partSizes(panels, tilePanels);
  auto search = [&] {
    Val chosen;
    for (int64_t down : downs)
      for (int64_t across : acrosses)
        chosen = chosen ? select(isEqual(height, down) & isEqual(count, across),
                                 functionOf(down, across), chosen)
                        : functionOf(down, across);
    return Vals{chosen};
  };
  // Most tiles are whole.
  return code.choose(
      isEqual(height, downs.front()) & isEqual(count, acrosses.front()),
      [&] { return Vals{functionOf(downs.front(), acrosses.front())}; }, search)[0];
}

Val Macrokernel::unrolled(Val function, Val prefetchStep, int64_t fetchedPanels) {
  const Target &target = context.target;
  TileShape shape{mr(), tilePanels, fetchedPanels};
  if (!microkernel.unrolls || heights().front() != shape.rows)
    return function;
  Val whole = function.code().val(microkernelFunction(context, microkernel, shape));
  shape.turnSteps = turnStepsOf(shape, target);
  // A longer step would skip lines.
  return select(isEqual(function, whole) & (prefetchStep * shape.turnSteps <= panelRowBytes),
                function.code().val(microkernelFunction(context, microkernel, shape)), function);
}

Prefetch Macrokernel::share(Val panels, int64_t lineBytes, Val panelBytes, Val strips) const {
  if (microkernel.multiplyStrip)
    return {panels, panelBytes, {}, ceilQuotient(strips.like(lineBytes), atLeast(strips, 1))};
  // With calls enough, each takes a part of one panel, and otherwise a part of them all.
  Val calls = atLeast(strips, 1) * (blockPanels / tilePanels);
  Val areFew = calls < blockPanels;
  return {
      panels, panelBytes, areFew,
      ceilQuotient(strips.like(lineBytes), select(areFew, calls, quotient(calls, blockPanels)))};
}

void Macrokernel::emit(const Strip &strip, Val number, const Prefetch &prefetch) {
  Code &code = strip.sums.code();
  if (microkernel.multiplyStrip) {
    Prefetch own{strip.panels, prefetch.panelBytes, {}, code.word(0)};
    if (prefetch.panels) {
      own.step = prefetch.step;
      own.panels =
          code.at(prefetch.panels, code.getInt8Ty(), number * own.step * strip.depth * strip.taps);
    }
    return microkernel.multiplyStrip(context, strip, own);
  }
  std::optional<LargePairs> largePairs;
  Val saturates = microkernel.saturating ? largePairs.emplace(context, strip).areFew() : Val();
  auto widen = [&] { return Vals{microkernel.half ? widenStrip(context, strip) : strip.rows}; };
  Val runs =
      (saturates ? code.choose(saturates, [&] { return Vals{strip.rows}; }, widen) : widen())[0];
  Val count = ceilQuotient(strip.width, panelWidth);
  int64_t callsInStrip = blockPanels / tilePanels;
  code.loop(code.word(0), count, tilePanels, [&](Val panel) {
    Val across = atMost(count - panel, tilePanels);
    Val function = choose(strip.height, across, prefetch.panels ? 1 : 0, saturates);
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
        function = select(areFew, choose(strip.height, across, blockPanels, saturates), function);
    }
    code.CreateCall(
        microkernelType(code.getContext()), unrolled(function, step, prefetch.panels ? 1 : 0),
        {runs, strip.taps, strip.depth, code.atFloat(strip.panels, panel * strip.panelStride),
         strip.panelStride, code.atFloat(strip.sums, panel * panelWidth), strip.sumStride,
         strip.continues, fetched, step, prefetch.panelBytes});
  });
  if (largePairs)
    largePairs->correctSums();
}

} // namespace tenon::cpu
