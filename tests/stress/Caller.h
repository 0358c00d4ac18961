#pragma once

#include "tenon.h"

#include <functional>
#include <random>
#include <vector>

namespace tenon::test {

/// The ways in which a call is spoilt.
enum class Fault : uint8_t {
  None,
  Index,
  Type,
  Rank,
  Size,
  Count,
  Memory,
  Cancelled,
  Last = Cancelled
};

/// Ends the program unless `holds`.
void expect(bool holds, const char *what);

/// One thread's session of model.mlir. All values are small integers, so every sum is exact.
class Caller {
public:
  Caller(const TenonModel *model, unsigned seed);
  Caller(const Caller &) = delete;
  ~Caller() { tenonSessionDestroy(session); }

  void chooseIds(int64_t batch, int64_t length);
  /// Checks the answer, or that the call fails as it should.
  void callAndCheck(Fault fault);
  /// `meanwhile` runs before the outputs are freed.
  void call(const std::function<void()> &meanwhile = [] {});
  /// The call may end either way, but not with a wrong answer.
  void raceDeadline();

  std::mt19937 random;

private:
  TenonStatusCode run(Fault fault, double seconds);
  void checkOutputs() const;
  void freeOutputs();

  TenonSession *session = nullptr;
  std::vector<float> table, weights;
  /// For each id.
  std::vector<float> expectedFeatures;
  std::vector<int64_t> ids;
  int64_t shape[2] = {};
  TenonTensor outputs[2] = {};
};

} // namespace tenon::test
