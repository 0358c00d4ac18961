#pragma once

#include "support/Array.h"

#include <functional>
#include <optional>
#include <string>
#include <vector>

namespace tenon {

class OutputFile;
class Reporter;

/// `factor`, times the size of an input's axis if there is an `input`.
struct StartSize {
  int64_t factor = 0;
  std::optional<int64_t> input;
  int64_t axis = 0;
};

/// An input or output of a compiled model.
struct Port {
  std::string name;
  DType dtype;
  /// Each dim as text: a number, a symbol or, for an output, any expression.
  std::vector<std::string> shape;
  /// Makes an output the new value of the input at this position.
  std::optional<int64_t> writes;
  /// Makes an input state, whose first value lies here in the weights.
  std::optional<int64_t> initialOffset;
  /// Makes an input the carried state that has its name, and an output that state's new value.
  bool isCarried = false;
  /// Of a carried input: the shape of the zeros that it starts as.
  std::vector<StartSize> start;
  /// Makes a carried input the buffer that the code appends to, with its capacity on this axis.
  std::optional<int64_t> appendAxis;
  /// Of an output that `writes` state: whether it is in that input's memory, and left as it was.
  bool isInPlace = false;
  bool isUnchanged = false;
  /// Makes an input the key of the random numbers, which the runtime fills in for each call.
  bool isRandom = false;
  /// Of a buffer: whether a call also drops its first positions, or may overwrite old ones.
  bool slides = false;
  bool overwrites = false;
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

/// What a caller may need to know beyond the ports. docs/artifact.md describes the fields.
struct Convention {
  std::string nesting;
  std::string generation;
  bool padsOnRight = false;
  bool followsTorchSeed = false;

  bool operator==(const Convention &) const = default;
};

/// A function of a model. The first lies in the fields of `Artifact` that have these names.
struct EntryPoint {
  std::string name;
  std::vector<Port> inputs;
  std::vector<Port> outputs;
  std::string summary;
  Convention convention;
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
  std::string name = "main";
  Convention convention;
  std::vector<EntryPoint> furtherEntries;
};

/// Writes `artifact` to `path`. A regular file there is replaced in one step, or left as it was.
void writeArtifact(const Artifact &artifact, StringRef path, Reporter &reporter);
/// Adds the `sizeOfFile(artifact)` bytes of such a file to `file`.
void writeArtifact(const Artifact &artifact, OutputFile &file, Reporter &reporter);
int64_t sizeOfFile(const Artifact &artifact);

} // namespace tenon
