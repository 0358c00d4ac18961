#include "Caller.h"

#include <algorithm>
#include <cstdio>
#include <cstring>
#include <span>
#include <utility>

namespace tenon::test {
namespace {

constexpr int64_t width = 64;
constexpr int64_t vocabulary = 50;
/// No call takes this long, so each only passes through the watcher's list.
constexpr double distantSeconds = 600;

TenonStatusCode codeOf(Fault fault) {
  switch (fault) {
  case Fault::None:
    return TENON_OK;
  case Fault::Index:
    return TENON_CHECK_FAILED;
  case Fault::Memory:
    return TENON_OUT_OF_MEMORY;
  case Fault::Cancelled:
    return TENON_CANCELLED;
  default:
    return TENON_BAD_INPUT;
  }
}

} // namespace

void expect(bool holds, const char *what) {
  if (holds)
    return;
  std::fflush(stdout);
  std::fprintf(stderr, "FAILED: %s\n", what);
  std::_Exit(1);
}

Caller::Caller(const TenonModel *model, unsigned seed)
    : random(seed), table(vocabulary * width), weights(width * width),
      expectedFeatures(table.size()) {
  expect(!tenonSessionCreate(model, &session), "a session is made");
  for (std::vector<float> *values : {&table, &weights})
    for (float &value : *values)
      value = static_cast<float>(random() % 7) - 3;
  for (int64_t id = 0; id < vocabulary; ++id)
    for (int64_t column = 0; column < width; ++column) {
      float sum = 0;
      for (int64_t k = 0; k < width; ++k)
        sum += table[id * width + k] * weights[k * width + column];
      expectedFeatures[id * width + column] = std::max(sum, 0.0F);
    }
}

void Caller::chooseIds(int64_t batch, int64_t length) {
  shape[0] = batch;
  shape[1] = length;
  ids.resize(batch * length);
  for (int64_t &id : ids)
    id = static_cast<int64_t>(random() % vocabulary);
}

TenonStatusCode Caller::run(Fault fault, double seconds) {
  int64_t tableShape[] = {vocabulary, width};
  int64_t weightsShape[] = {width, fault == Fault::Size ? width - 1 : width};
  TenonTensor inputs[] = {
      {TENON_I64, fault == Fault::Rank ? 1 : 2, shape, ids.data()},
      {fault == Fault::Type ? TENON_I32 : TENON_F32, 2, tableShape, table.data()},
      {TENON_F32, 2, weightsShape, weights.data()}};
  if (fault == Fault::Index)
    ids[random() % ids.size()] = vocabulary + static_cast<int64_t>(random());
  TenonLimits limits;
  tenonLimitsInit(&limits);
  limits.seconds = seconds;
  limits.bytes = fault == Fault::Memory ? std::ssize(ids) * width : 0;
  expect(!tenonSessionSetLimits(session, &limits), "limits are set");
  tenonSessionSetCancelled(session, fault == Fault::Cancelled);

  TenonStatus *status = tenonSessionRun(session, inputs, fault == Fault::Count ? 2 : 3, outputs, 2);
  TenonStatusCode code = tenonStatusCode(status);
  expect(!status || std::strlen(tenonStatusMessage(status)) > 0, "a failure has a message");
  tenonStatusFree(status);
  return code;
}

void Caller::callAndCheck(Fault fault) {
  expect(run(fault, random() % 2 ? distantSeconds : 0) == codeOf(fault),
         "a call ends with the right status");
  if (fault == Fault::None)
    checkOutputs();
  freeOutputs();
}

void Caller::call(const std::function<void()> &meanwhile) {
  expect(run(Fault::None, 0) == TENON_OK, "a valid call succeeds");
  meanwhile();
  freeOutputs();
}

void Caller::raceDeadline() {
  TenonStatusCode code = run(Fault::None, 1e-6 * static_cast<double>(1 + random() % 100));
  expect(code == TENON_OK || code == TENON_TIMED_OUT, "a hurried call succeeds or times out");
  if (code == TENON_OK)
    checkOutputs();
  freeOutputs();
}

void Caller::checkOutputs() const {
  auto [batch, length] = shape;
  auto hasShape = [](const TenonTensor &tensor, const std::vector<int64_t> &sizes) {
    return std::ranges::equal(std::span(tensor.shape, tensor.rank), sizes);
  };
  expect(hasShape(outputs[0], {batch, length, width}) && hasShape(outputs[1], {batch, width}),
         "the shapes are right");
  const auto *features = static_cast<const float *>(outputs[0].data);
  const auto *sums = static_cast<const float *>(outputs[1].data);
  for (int64_t row = 0; row < batch; ++row) {
    float total[width] = {};
    for (int64_t token = row * length; token < (row + 1) * length; ++token) {
      const float *expected = &expectedFeatures[ids[token] * width];
      expect(std::equal(expected, expected + width, features + token * width), "a row is right");
      std::transform(total, total + width, expected, total, std::plus());
    }
    expect(std::equal(total, total + width, sums + row * width), "a sum is right");
  }
}

void Caller::freeOutputs() {
  for (TenonTensor &output : outputs)
    tenonOutputFree(std::exchange(output.data, nullptr));
}

} // namespace tenon::test
