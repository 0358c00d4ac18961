#pragma once

#include "tenon.h"

#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace tenon::runtime {

/// What an artifact says about its code.
struct Manifest {
  struct Port {
    std::string name;
    TenonDType dtype;
    std::vector<std::string> shape;
    std::optional<uint64_t> writes;
    std::optional<uint64_t> initialOffset;
  };

  struct State {
    std::vector<int64_t> shape;
    /// Of its first value, in the weights.
    uint64_t initialOffset;
  };

  /// The program for one kind of CPU.
  struct Code {
    std::string cpu;
    std::vector<std::string> features;
    /// In the manifest's bytes.
    std::string_view object;
  };

  static Manifest parse(std::string_view bytes);

  std::vector<Port> inputs;
  std::vector<Port> outputs;
  /// The code's arguments after the inputs.
  std::vector<State> state;
  /// For each of the code's results after the outputs, the argument that it replaces.
  std::vector<size_t> writes;
  std::string triple;
  /// The least demanding comes first, and has its object in a section of its own.
  std::vector<Code> codes{1};
  std::string summary;
};

} // namespace tenon::runtime
