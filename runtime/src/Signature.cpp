#include "Signature.h"

#include "Failure.h"

#include <algorithm>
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

void checkMemory(std::string_view kind, const TenonPort &port, const TenonTensor &tensor,
                 bool allowsUnaligned) {
  int64_t elementBytes = tenonDTypeBytes(tensor.dtype), bytes = elementBytes;
  bool isEmpty = false;
  for (int64_t size : std::span(tensor.shape, tensor.rank)) {
    isEmpty |= size == 0;
    if (size < 0 || (size > 0 && __builtin_mul_overflow(bytes, size, &bytes)))
      fail(TENON_BAD_INPUT, kind, " '", port.name, "' has the impossible shape ", shapeOf(tensor));
  }
  if (isEmpty)
    return;
  if (!tensor.data)
    fail(TENON_BAD_INPUT, kind, " '", port.name, "' has no data");
  if (!allowsUnaligned && reinterpret_cast<uintptr_t>(tensor.data) & (elementBytes - 1))
    fail(TENON_BAD_INPUT, "the data of ", kind, " '", port.name, "' is not aligned to ",
         elementBytes, " bytes");
}

} // namespace

void checkTensor(std::string_view kind, const TenonPort &port, const TenonTensor &tensor,
                 bool allowsUnaligned) {
  if (tensor.dtype != port.dtype) {
    const char *given = tenonDTypeName(tensor.dtype);
    fail(TENON_BAD_INPUT, kind, " '", port.name, "' must have type ", tenonDTypeName(port.dtype),
         ", but has ", given ? given : "an unknown type");
  }
  if (tensor.rank < 0 || (tensor.rank > 0 && !tensor.shape))
    fail(TENON_BAD_INPUT, kind, " '", port.name, "' has no shape");
  if (tensor.rank != port.rank)
    fail(TENON_BAD_INPUT, kind, " '", port.name, "' must have rank ", port.rank, " and shape ",
         shapeOf(port), ", but has rank ", tensor.rank, " and shape ", shapeOf(tensor));
  for (int64_t axis = 0; axis < port.rank; ++axis)
    if (int64_t size = port.shape[axis].size; size >= 0 && size != tensor.shape[axis])
      fail(TENON_BAD_INPUT, kind, " '", port.name, "' must have shape ", shapeOf(port),
           ", but has ", shapeOf(tensor), ": axis ", axis, " must have size ", size);
  checkMemory(kind, port, tensor, allowsUnaligned);
}

PortList::PortList(const StateTable &state) {
  for (const StateTable::Tensor &tensor : state.tensors)
    add(*tensor.port);
}

void PortList::add(const Manifest::Port &port) {
  std::vector<TenonDim> &shape = shapes.emplace_back();
  for (const std::string &dim : port.shape)
    shape.push_back(parseDim(dim));
  ports.push_back({port.name.c_str(), port.dtype, std::ssize(shape), shape.data()});
}

Signature::Signature(const Manifest::Entry &entry, const StateTable &state) : entry(entry) {
  for (const Manifest::Port &port : entry.arguments) {
    stateOfArgument.push_back(state.positionOf(port));
    addArgument(stateOfArgument.size() - 1);
  }
  for (const Manifest::Port &port : entry.results) {
    stateOfResult.push_back(state.positionOf(port));
    addResult(stateOfResult.size() - 1);
  }
  describeState();

  std::map<std::string_view, Axis> firstByName;
  for (size_t argument = 0; argument < entry.arguments.size(); ++argument) {
    const TenonPort &port = arguments.ports[argument];
    for (int64_t axis = 0; axis < port.rank; ++axis) {
      if (port.shape[axis].size >= 0 || entry.arguments[argument].appendAxis)
        continue;
      const std::string &name = entry.arguments[argument].shape[axis];
      auto [first, isNew] = firstByName.try_emplace(name, Axis{argument, axis});
      if (!isNew)
        equalAxes.emplace_back(first->second, Axis{argument, axis});
    }
  }
}

void Signature::describeState() {
  for (const StateArgument &state : stateArguments) {
    TenonStateUse use{&arguments.ports[state.argument], TENON_STATE_READ,
                      entry.arguments[state.argument].isCarried, -1};
    for (size_t position = 0; position < entry.results.size(); ++position) {
      const Manifest::Port &result = entry.results[position];
      if (!result.writes || stateOfResult[position] != state.tensor || !result.isState)
        continue;
      const Manifest::Port &written = entry.arguments[*result.writes];
      use.appendAxis = written.appendAxis.value_or(-1);
      use.update = written.slides       ? TENON_STATE_SLID
                   : written.appendAxis ? TENON_STATE_APPENDED
                   : result.isUnchanged ? TENON_STATE_UNCHANGED
                   : result.isInPlace   ? TENON_STATE_WRITTEN_IN_PLACE
                                        : TENON_STATE_REPLACED;
    }
    stateUses.push_back(use);
  }
  for (const Manifest::Port &result : entry.results)
    if (result.isState && !result.writes)
      madeState.add(result);
  for (const TenonPort &port : madeState.ports)
    stateUses.push_back({&port, TENON_STATE_MADE, true, -1});
}

void Signature::addArgument(size_t argument) {
  const Manifest::Port &port = entry.arguments[argument];
  arguments.add(port);
  if (port.isRandom) {
    requireSound(!randomArgument, "it has two states of random numbers");
    randomArgument = argument;
  } else if (!port.isState) {
    inputs.add(port);
    inputArguments.push_back(argument);
  } else if (!port.appendAxis) {
    stateArguments.push_back({argument, stateOfArgument[argument]});
  }
}

void Signature::addResult(size_t result) {
  const Manifest::Port &port = entry.results[result];
  if (port.isRandom)
    return;
  if (port.isState) {
    auto use = std::ranges::find(stateArguments, stateOfResult[result], &StateArgument::tensor);
    requireSound(use != stateArguments.end() || !port.writes, "a buffer has no length");
    if (port.writes) {
      use->isReturned = true;
      use->isExtended = entry.arguments[*port.writes].appendAxis.has_value();
      use->isOverwritten = port.isInPlace && !port.isUnchanged && !use->isExtended;
    }
  } else if (port.writes) {
    size_t input = std::ranges::find(inputArguments, *port.writes) - inputArguments.begin();
    inputs.ports[input].isWritten = true;
    writtenInputs.emplace_back(input, result);
  } else {
    outputs.add(port);
    outputResults.push_back(result);
  }
}

void Signature::checkInputs(std::span<const TenonTensor> tensors, bool allowsUnaligned) const {
  const std::vector<TenonPort> &ports = inputs.ports;
  if (tensors.size() != ports.size()) {
    auto nameAt = [&](int64_t index) { return join("'", ports[index].name, "'"); };
    fail(TENON_BAD_INPUT, "the model takes ", ports.size(),
         ports.size() == 1 ? " input" : " inputs",
         ports.empty() ? "" : join(" (", listOf(std::ssize(ports), nameAt), ")"),
         ", but was given ", tensors.size());
  }
  for (size_t index = 0; index < ports.size(); ++index)
    checkTensor("input", ports[index], tensors[index], allowsUnaligned && !ports[index].isWritten);
}

void Signature::checkDims(std::span<const TenonArgument> given) const {
  auto tensorAt = [&](size_t argument) {
    const TenonPort &port = arguments.ports[argument];
    return TenonTensor{port.dtype, port.rank, given[argument].shape,
                       const_cast<void *>(given[argument].data)};
  };
  for (const StateArgument &use : stateArguments)
    checkTensor("the state", arguments.ports[use.argument], tensorAt(use.argument));

  auto isState = [&](Axis at) { return entry.arguments[at.argument].isState; };
  auto sizeOf = [&](Axis at) { return given[at.argument].shape[at.axis]; };
  auto placeOf = [&](Axis at) {
    return join(sizeOf(at), isState(at) ? " in the state '" : " in input '",
                arguments.ports[at.argument].name, "' (axis ", at.axis, " of ",
                shapeOf(tensorAt(at.argument)), ")");
  };
  for (auto [first, later] : equalAxes)
    if (sizeOf(first) != sizeOf(later))
      fail(TENON_BAD_INPUT, "the dim '", arguments.ports[first.argument].shape[first.axis].text,
           "' must have one size, but is ", placeOf(first), " and ", placeOf(later),
           isState(first) != isState(later) ? "; reset the session to start at another size" : "");
}

} // namespace tenon::runtime
