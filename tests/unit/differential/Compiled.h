#pragma once

#include "Program.h"
#include "tenon.h"

namespace tenon::test {

/// The targets whose code this machine runs.
std::vector<std::string> runnableTargets();

/// A program, compiled for one target and loaded. A failure of the compiler or the runtime throws.
class Compiled {
public:
  Compiled(const Program &program, StringRef target);

  /// Runs on one thread and on two, which must give the same bits. Each input lies against a page
  /// that cannot be read, at its end and then at its start.
  std::vector<Array> run(ArrayRef<Array> inputs);

private:
  using Session = std::unique_ptr<TenonSession, void (*)(TenonSession *)>;

  std::vector<Session> sessions;
  int64_t outputCount;
};

/// Says where `got` first differs from `wanted` by more than `tolerance(wanted element)`. NaNs are
/// equal, and so are zeros. Empty if it does not.
std::string firstDifference(const Array &got, const Array &wanted,
                            function_ref<double(double)> tolerance);

} // namespace tenon::test
