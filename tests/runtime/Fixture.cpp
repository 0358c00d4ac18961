#include "Fixture.h"

#include "support/Reporter.h"

#include "llvm/TargetParser/Host.h"

#include <fstream>

namespace tenon::test {

Outcome::Outcome(TenonStatus *status)
    : code(tenonStatusCode(status)), message(tenonStatusMessage(status)) {
  tenonStatusFree(status);
}

std::string readFile(const std::filesystem::path &path) {
  std::ifstream file(path, std::ios::binary);
  return {std::istreambuf_iterator<char>(file), {}};
}

Artifact fixtureArtifact(double factor) {
  auto weights = [factor] {
    return Array::ofReals(DType::F32, {4}, {factor, 2 * factor, 3 * factor, 4 * factor});
  };
  return {.inputs = {{"x", DType::F32, {"batch", "4"}},
                     {"y", DType::F32, {"batch", "4"}},
                     {"mishap", DType::I64, {}}},
          .outputs = {{"result", DType::F32, {"1 * batch", "4"}}},
          .triple = llvm::sys::getProcessTriple(),
          .cpu = "generic",
          .summary = R"({"target": "generic"})",
          .object = readFile(FIXTURE_OBJECT),
          .weights = {{FixtureWeightOffset, weights}},
          .weightBytes = 128};
}

Call::Call(int64_t rows, Mishap kind)
    : x(rows * 4), y(rows * 4, 0.5), mishap(kind), xShape{rows, 4}, yShape{rows, 4},
      inputs{{TENON_F32, 2, xShape.data(), x.data()},
             {TENON_F32, 2, yShape.data(), y.data()},
             {TENON_I64, 0, nullptr, &mishap}} {
  std::iota(x.begin(), x.end(), static_cast<float>(rows));
}

Outcome Call::run(TenonSession *session) {
  return Outcome(tenonSessionRun(session, inputs.data(), std::ssize(inputs), &output, 1));
}

bool Call::isRight(float factor) const {
  const auto *result = static_cast<const float *>(output.data);
  for (size_t index = 0; result && index < x.size(); ++index)
    if (result[index] != (x[index] + y[index]) * (factor * static_cast<float>(index % 4 + 1)))
      return false;
  return result != nullptr;
}

RuntimeTest::RuntimeTest() {
  std::string pattern = testing::TempDir() + "tenon-XXXXXX";
  folder = mkdtemp(pattern.data());
  path = folder / "model.tenon";
  tenonLoadOptionsInit(&options);
}

RuntimeTest::~RuntimeTest() {
  unload();
  std::filesystem::remove_all(folder);
}

void RuntimeTest::write(const Artifact &artifact) {
  Reporter reporter;
  writeArtifact(artifact, path.string(), reporter);
}

Outcome RuntimeTest::load() {
  unload();
  TenonStatus *status = tenonModelLoad(path.c_str(), &options, &model);
  return Outcome(status ? status : tenonSessionCreate(model, &session));
}

void RuntimeTest::unload() {
  tenonSessionDestroy(std::exchange(session, nullptr));
  tenonModelDestroy(std::exchange(model, nullptr));
}

} // namespace tenon::test
