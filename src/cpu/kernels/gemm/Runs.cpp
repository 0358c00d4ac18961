#include "cpu/kernels/gemm/Runs.h"

#include "core/builder/Builder.h"
#include "cpu/codegen/Conversions.h"
#include "cpu/kernels/gemm/PanelReader.h"

namespace tenon::cpu {

std::string RunFormat::name() const {
  return scales ? format("{0}.by{1}.{2}", values, groupSize, *scales) : nameOf(values).str();
}

Runs Runs::from(Val run) const {
  Code &code = run.code();
  Runs rest = *this;
  rest.first = code.at(first, storageType(code, format.values), run * stride);
  if (format.scales)
    rest.scales = code.at(scales, storageType(code, *format.scales), run * scaleStride);
  return rest;
}

Runs Runs::followedBy(const Runs &others, Val count) const {
  Runs both = *this;
  both.later = others.first;
  Val bytes = others.stride * bytesOf(others.format.values), half = ceilQuotient(count, 2) * bytes;
  both.laterSteps = {half, bytes - half};
  return both;
}

Val Runs::load(int64_t offset, int64_t lanes) const {
  Code &code = first.code();
  auto read = [&](Val start, DType dtype, int64_t place, int64_t count) {
    llvm::Type *element = storageType(code, dtype);
    Val stored = code.load(count > 1 ? llvm::FixedVectorType::get(element, count) : element,
                           code.at(start, element, code.word(place)));
    return emitConvert(fromStorage(stored, dtype), dtype, DType::F32);
  };
  Val values = read(first, format.values, offset, lanes);
  if (!format.scales)
    return values;
  return values * read(scales, *format.scales, format.groupSize ? offset / format.groupSize : 0, 1);
}

std::optional<RunLayout> RunLayout::of(DotOp dot, Dim along, Dim across, const Facts &facts) {
  Dim address = facts.simplify(dot.getRight().getAddress());
  std::optional<Dim> stride = strideIn(address, across);
  if (strideIn(address, along) != Dim(1) || !stride)
    return std::nullopt;
  RunLayout layout{dot, {dtypeOf(dot.getRight())}, *stride, *stride};
  if (!dot.getScale())
    return layout;

  address = facts.simplify(dot.getScale().getAddress());
  stride = strideIn(address, across);
  if (!stride || stride->mentions(along))
    return std::nullopt;
  layout.scaleStride = *stride;
  layout.format.scales = dtypeOf(dot.getScale());
  if (!address.mentions(along))
    return layout;
  layout.format.groupSize = 2 * panelWidth;
  Dim step = address - substitute(address, {{along, 0}});
  return step == floorDiv(along, layout.format.groupSize) ? std::optional(layout) : std::nullopt;
}

Runs RunLayout::locate(BodyEmitter &body, int64_t length) const {
  auto pointerOf = [&](LoadOp load) { return body.pointerTo(load.getInput(), load.getAddress()); };
  DotOp op = dot;
  Val first = pointerOf(op.getRight());
  Val step = body.index(stride);
  Runs runs{format, first, step, op.getScale() ? pointerOf(op.getScale()) : first,
            body.index(scaleStride)};
  int64_t bytes = bytesOf(format.values);
  runs.later = runs.from(step.like(llvm::divideCeilSigned(bytesAhead, length * bytes))).first;
  runs.laterSteps.fill(step * bytes);
  return runs;
}

} // namespace tenon::cpu
