#pragma once

#include "support/Array.h"

#include <functional>
#include <optional>
#include <string>
#include <vector>

namespace tenon {

class OutputFile;
class Reporter;

/// An input or output of a compiled model.
struct Port {
  std::string name;
  DType dtype;
  /// Each dim as text: a number, a symbol or, for an output, any expression.
  std::vector<std::string> shape;
  /// Makes an output the new value of the input at this position. Such outputs come last.
  std::optional<int64_t> writes;
  /// Makes an input state, whose first value lies here in the weights. Such inputs come last.
  std::optional<int64_t> initialOffset;
};

/// A weight is computed only when its turn to be written comes, so one is in memory at a time.
struct StoredWeight {
  /// From the start of the weights. Offsets rise, and weights do not overlap.
  int64_t offset;
  std::function<Array()> compute;
};

/// The same program again, for CPUs with more features. It uses the same weights.
struct Variant {
  std::string cpu;
  std::vector<std::string> features;
  std::string object;
};

/// All that a `.tenon` file holds.
struct Artifact {
  std::vector<Port> inputs;
  std::vector<Port> outputs;
  /// The target's triple and CPU, for people.
  std::string triple;
  std::string cpu;
  /// The CPU features that the code needs, by LLVM's names.
  std::vector<std::string> features;
  /// What `tenon inspect` shows, as JSON. The runtime only hands it on.
  std::string summary;
  /// A shared object that exports `TENON_ENTRY_SYMBOL`.
  std::string object;
  std::vector<StoredWeight> weights;
  int64_t weightBytes = 0;
  /// A CPU runs the last that it can, or else `object`.
  std::vector<Variant> variants;
};

/// Writes `artifact` to `path`. A regular file there is replaced in one step, or left as it was.
void writeArtifact(const Artifact &artifact, StringRef path, Reporter &reporter);
/// Adds the `sizeOfFile(artifact)` bytes of such a file to `file`.
void writeArtifact(const Artifact &artifact, OutputFile &file, Reporter &reporter);
int64_t sizeOfFile(const Artifact &artifact);

} // namespace tenon
