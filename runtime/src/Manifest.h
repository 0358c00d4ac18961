#pragma once

#include "tenon.h"

#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace tenon::runtime {

/// What an artifact says about its code. docs/artifact.md describes the fields.
struct Manifest {
  /// `factor`, times the size of an argument's axis if there is an `input`.
  struct Size {
    int64_t factor = 0;
    std::optional<size_t> input;
    size_t axis = 0;
  };

  struct Port {
    std::string name;
    TenonDType dtype;
    std::vector<std::string> shape;
    std::optional<uint64_t> writes;
    std::optional<uint64_t> initialOffset;
    bool isState = false;
    bool isCarried = false;
    std::vector<Size> start;
    std::optional<int64_t> appendAxis;
    bool slides = false;
    bool isInPlace = false;
    bool isUnchanged = false;
    bool isRandom = false;
  };

  struct Convention {
    std::string nesting;
    std::string generation;
    bool padsOnRight = false;
    bool followsTorchSeed = false;
  };

  struct Entry {
    std::string name = "main";
    std::vector<Port> arguments;
    std::vector<Port> results;
    std::string summary;
    std::optional<Convention> convention;
  };

  /// The program for one kind of CPU.
  struct Code {
    std::string cpu;
    std::vector<std::string> features;
    /// In the manifest's bytes.
    std::string_view object;
  };

  static Manifest parse(std::string_view bytes);

  /// At least one.
  std::vector<Entry> entries;
  std::string triple;
  /// The first needs the fewest CPU features, and its object is the file's code section.
  std::vector<Code> codes{1};
};

/// Reports the manifest as damaged unless `holds`.
void requireSound(bool holds, const char *fault);

} // namespace tenon::runtime
