#include "Signature.h"

#include "Failure.h"

#include <charconv>
#include <map>

namespace tenon::runtime {
namespace {

TenonDim parseDim(const std::string &text) {
  int64_t size = -1;
  const char *end = text.data() + text.size();
  bool isNumber = std::from_chars(text.data(), end, size).ptr == end;
  return {isNumber ? size : -1, text.c_str()};
}

std::string listOf(int64_t count, auto itemAt) {
  std::string text;
  for (int64_t index = 0; index < count; ++index)
    text += join(index ? ", " : "", itemAt(index));
  return text;
}

std::string shapeOf(const TenonPort &port) {
  return join("[", listOf(port.rank, [&](int64_t axis) { return port.shape[axis].text; }), "]");
}

std::string shapeOf(const TenonTensor &tensor) {
  return join("[", listOf(tensor.rank, [&](int64_t axis) { return tensor.shape[axis]; }), "]");
}

void checkMemory(const TenonPort &port, const TenonTensor &tensor) {
  int64_t elementBytes = tenonDTypeBytes(tensor.dtype), bytes = elementBytes;
  bool isEmpty = false;
  for (int64_t size : std::span(tensor.shape, tensor.rank)) {
    isEmpty |= size == 0;
    if (size < 0 || (size > 0 && __builtin_mul_overflow(bytes, size, &bytes)))
      fail(TENON_BAD_INPUT, "input '", port.name, "' has the impossible shape ", shapeOf(tensor));
  }
  if (isEmpty)
    return;
  if (!tensor.data)
    fail(TENON_BAD_INPUT, "input '", port.name, "' has no data");
  if (reinterpret_cast<uintptr_t>(tensor.data) & (elementBytes - 1))
    fail(TENON_BAD_INPUT, "the data of input '", port.name, "' is not aligned to ", elementBytes,
         " bytes");
}

void checkInput(const TenonPort &port, const TenonTensor &tensor) {
  if (tensor.dtype != port.dtype) {
    const char *given = tenonDTypeName(tensor.dtype);
    fail(TENON_BAD_INPUT, "input '", port.name, "' must have type ", tenonDTypeName(port.dtype),
         ", but has ", given ? given : "an unknown type");
  }
  if (tensor.rank < 0 || (tensor.rank > 0 && !tensor.shape))
    fail(TENON_BAD_INPUT, "input '", port.name, "' has no shape");
  if (tensor.rank != port.rank)
    fail(TENON_BAD_INPUT, "input '", port.name, "' must have rank ", port.rank, " and shape ",
         shapeOf(port), ", but has rank ", tensor.rank, " and shape ", shapeOf(tensor));
  for (int64_t axis = 0; axis < port.rank; ++axis)
    if (int64_t size = port.shape[axis].size; size >= 0 && size != tensor.shape[axis])
      fail(TENON_BAD_INPUT, "input '", port.name, "' must have shape ", shapeOf(port), ", but has ",
           shapeOf(tensor), ": axis ", axis, " must have size ", size);
  checkMemory(port, tensor);
}

} // namespace

Signature::Signature(const Manifest &manifest) {
  for (const Manifest::Port &port : manifest.inputs)
    inputs.push_back(describe(port));
  for (const Manifest::Port &port : manifest.outputs)
    outputs.push_back(describe(port));
  for (size_t target : manifest.writes)
    if (target < inputs.size())
      inputs[target].isWritten = true;

  std::map<std::string_view, Axis> firstByName;
  for (size_t input = 0; input < inputs.size(); ++input) {
    for (int64_t axis = 0; axis < inputs[input].rank; ++axis) {
      if (inputs[input].shape[axis].size >= 0)
        continue;
      const std::string &name = manifest.inputs[input].shape[axis];
      auto [first, isNew] = firstByName.try_emplace(name, Axis{input, axis});
      if (!isNew)
        equalAxes.emplace_back(first->second, Axis{input, axis});
    }
  }
}

TenonPort Signature::describe(const Manifest::Port &port) {
  std::vector<TenonDim> &shape = shapes.emplace_back();
  for (const std::string &dim : port.shape)
    shape.push_back(parseDim(dim));
  return {port.name.c_str(), port.dtype, std::ssize(shape), shape.data()};
}

void Signature::check(std::span<const TenonTensor> tensors) const {
  if (tensors.size() != inputs.size()) {
    auto nameAt = [&](int64_t index) { return join("'", inputs[index].name, "'"); };
    fail(TENON_BAD_INPUT, "the model takes ", inputs.size(),
         inputs.size() == 1 ? " input" : " inputs",
         inputs.empty() ? "" : join(" (", listOf(std::ssize(inputs), nameAt), ")"),
         ", but was given ", tensors.size());
  }
  for (size_t index = 0; index < inputs.size(); ++index)
    checkInput(inputs[index], tensors[index]);

  auto sizeOf = [&](Axis at) { return tensors[at.input].shape[at.axis]; };
  auto placeOf = [&](Axis at) {
    return join(sizeOf(at), " in input '", inputs[at.input].name, "' (axis ", at.axis, " of ",
                shapeOf(tensors[at.input]), ")");
  };
  for (auto [first, later] : equalAxes)
    if (sizeOf(first) != sizeOf(later))
      fail(TENON_BAD_INPUT, "the dim '", inputs[first.input].shape[first.axis].text,
           "' must have one size, but is ", placeOf(first), " and ", placeOf(later));
}

} // namespace tenon::runtime
