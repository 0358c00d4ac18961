#pragma once

#include "FixtureModel.h"
#include "artifact/Artifact.h"
#include "tenon.h"

#include <gmock/gmock.h>

#include <filesystem>

namespace tenon::test {

using testing::AllOf;
using testing::HasSubstr;

/// A status that has been freed.
struct Outcome {
  explicit Outcome(TenonStatus *status);

  TenonStatusCode code;
  std::string message;
};

std::string readFile(const std::filesystem::path &path);

/// FixtureModel.c as an artifact whose four weights are `factor` times 1 to 4.
Artifact fixtureArtifact(double factor = 1);

/// A call of the fixture model, which a test may spoil before it runs.
struct Call {
  explicit Call(int64_t rows, Mishap mishap = NoMishap);
  Call(const Call &) = delete;
  ~Call() { tenonOutputFree(output.data); }

  Outcome run(TenonSession *session);
  bool isRight(float factor = 1) const;

  std::vector<float> x, y;
  int64_t mishap;
  std::vector<int64_t> xShape, yShape;
  std::vector<TenonTensor> inputs;
  TenonTensor output{};
};

/// Gives each test a folder, and frees what it loads.
class RuntimeTest : public testing::Test {
protected:
  RuntimeTest();
  ~RuntimeTest() override;

  void write(const Artifact &artifact);
  /// Loads `path` as `model`, with a `session`.
  Outcome load();

  std::filesystem::path folder, path;
  TenonLoadOptions options;
  TenonModel *model = nullptr;
  TenonSession *session = nullptr;

private:
  void unload();
};

} // namespace tenon::test
