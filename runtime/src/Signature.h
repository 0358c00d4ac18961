#pragma once

#include "StateTable.h"
#include "tenon/abi.h"

#include <deque>
#include <span>

namespace tenon::runtime {

/// Ports as the C API shows them. What they describe must outlive them.
class PortList {
public:
  PortList() = default;
  explicit PortList(const StateTable &state);
  PortList(const PortList &) = delete;
  PortList &operator=(const PortList &) = delete;

  void add(const Manifest::Port &port);

  std::vector<TenonPort> ports;

private:
  std::deque<std::vector<TenonDim>> shapes;
};

/// Fails with a message for the user unless `tensor` fits `port`, which is of the given `kind`.
void checkTensor(std::string_view kind, const TenonPort &port, const TenonTensor &tensor,
                 bool allowsUnaligned = false);

/// Which of an entry's arguments and results are its caller's and which are state, and the checks
/// that compiled code relies on.
class Signature {
public:
  struct StateArgument {
    size_t argument;
    /// Its position in the `StateTable`.
    size_t tensor;
    bool isReturned = false;
    bool isOverwritten = false;
    /// The code takes only the shape from this argument, and appends to a buffer.
    bool isExtended = false;
  };

  /// `entry` must outlive this.
  Signature(const Manifest::Entry &entry, const StateTable &state);

  /// Fails with a message for the user unless each of `tensors` fits its input.
  void checkInputs(std::span<const TenonTensor> tensors, bool allowsUnaligned) const;
  /// The same for the state's constant dims, and for all dims of one name.
  void checkDims(std::span<const TenonArgument> given) const;

  const Manifest::Entry &entry;
  PortList inputs, outputs;
  /// The argument of each input, and the result of each output.
  std::vector<size_t> inputArguments, outputResults;
  /// For each input that is written: its position, and the result that replaces it.
  std::vector<std::pair<size_t, size_t>> writtenInputs;
  std::vector<StateArgument> stateArguments;
  /// One for each of `stateArguments`, and then for each tensor that the entry makes.
  std::vector<TenonStateUse> stateUses;
  /// The argument that takes `Draws::words`. Its matching result is ignored.
  std::optional<size_t> randomArgument;
  /// Positions in the `StateTable`, which mean nothing for other ports.
  std::vector<size_t> stateOfArgument, stateOfResult;

private:
  struct Axis {
    size_t argument;
    int64_t axis;
  };

  void addArgument(size_t argument);
  void addResult(size_t result);
  void describeState();

  PortList arguments, madeState;
  /// The first axis with some name, and a later one.
  std::vector<std::pair<Axis, Axis>> equalAxes;
};

} // namespace tenon::runtime
