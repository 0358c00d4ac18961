#include "cpu/kernels/gemm/Runs.h"

#include "core/builder/Builder.h"
#include "cpu/codegen/Conversions.h"
#include "tenon/abi.h"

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

void Runs::prefetch(Val run, int64_t length) const {
  Code &code = run.code();
  for (int64_t offset = 0; offset < length * bytesOf(format.values); offset += TENON_ALIGNMENT)
    code.prefetch(code.atByte(from(run).first, offset));
}

void Runs::widen(Val run, int64_t length, Val floats) const {
  Code &code = run.code();
  Runs own = from(run);
  auto load = [&](Val start, DType dtype, int64_t offset, int64_t lanes) {
    llvm::Type *element = storageType(code, dtype);
    Val stored = code.load(lanes > 1 ? llvm::FixedVectorType::get(element, lanes) : element,
                           code.at(start, element, code.word(offset)));
    return emitConvert(fromStorage(stored, dtype), dtype, DType::F32);
  };
  int64_t lanes = std::gcd(length, panelWidth);
  Val scale;
  for (int64_t offset = 0; offset < length; offset += lanes) {
    if (int64_t group = format.groupSize ? format.groupSize : length;
        format.scales && offset % group == 0)
      scale = load(own.scales, *format.scales, offset / group, 1);
    Val values = load(own.first, format.values, offset, lanes);
    code.store(scale ? values * scale : values, code.atFloat(floats, code.word(offset)));
  }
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

Runs RunLayout::locate(BodyEmitter &body) const {
  auto pointerOf = [&](LoadOp load) { return body.pointerTo(load.getInput(), load.getAddress()); };
  DotOp op = dot;
  Val first = pointerOf(op.getRight());
  return {format, first, body.index(stride), op.getScale() ? pointerOf(op.getScale()) : first,
          body.index(scaleStride)};
}

} // namespace tenon::cpu
