#include "Session.h"

#include "Argsort.h"
#include "Deadline.h"
#include "Failure.h"
#include "MathTables.h"
#include "OutputMemory.h"

#include <algorithm>

namespace tenon::runtime {
namespace {

static_assert(int(TENON_ABI_BAD_INPUT) == TENON_BAD_INPUT &&
              int(TENON_ABI_CHECK_FAILED) == TENON_CHECK_FAILED &&
              int(TENON_ABI_OUT_OF_MEMORY) == TENON_OUT_OF_MEMORY &&
              int(TENON_ABI_CANCELLED) == TENON_CANCELLED);

/// Stands in for the null data of an empty input.
alignas(TENON_ALIGNMENT) constexpr char noElements[TENON_ALIGNMENT] = {};

std::string interleave(const char *text, std::span<const int64_t> values) {
  std::string_view part = text;
  std::string message(part);
  for (int64_t value : values) {
    part = part.data() + part.size() + 1;
    message += join(value, part);
  }
  return message;
}

class ExclusiveUse {
public:
  explicit ExclusiveUse(std::atomic<bool> &flag) : flag(flag) {
    if (flag.exchange(true, std::memory_order_acquire))
      fail(TENON_MISUSE, "the session is already running a call; give each thread its own session");
  }
  ~ExclusiveUse() { flag.store(false, std::memory_order_release); }

private:
  std::atomic<bool> &flag;
};

} // namespace

void Session::stop(int64_t code, auto describe) noexcept {
  int64_t unset = TENON_ABI_OK;
  if (!std::atomic_ref(status).compare_exchange_strong(unset, code))
    return;
  try {
    message = describe();
  } catch (const std::bad_alloc &) {
    message.clear();
  }
}

Session::Session(std::shared_ptr<const Model> loaded)
    : TenonContext{}, model(std::move(loaded)), writes(*model),
      arguments(model->manifest.inputs.size() + model->manifest.state.size()),
      outputs(model->manifest.outputs.size() + model->manifest.writes.size()) {
  size = sizeof(TenonContext);
  threads = model->pool->threads();
  weights = model->weights();
  inputs = arguments.data();
  parallelFor = [](TenonContext *context, TenonTask task, const void *captures, int64_t count,
                   int64_t grain) {
    Session &session = of(context);
    auto run = [&] { session.model->pool->run(context, task, captures, count, grain); };
    if (session.isProfiling)
      return session.profile.time(context->kernel, run);
    run();
  };
  reserve = [](TenonContext *context, int64_t chunk, int64_t bytes) {
    return of(context).reserveChunk(chunk, bytes);
  };
  allocateOutput = [](TenonContext *context, int64_t index, int64_t bytes) {
    return of(context).makeOutput(index, bytes);
  };
  shapeOutput = [](TenonContext *context, int64_t index, int64_t rank, const int64_t *shape) {
    of(context).setOutputShape(index, std::span(shape, rank));
  };
  fail = [](TenonContext *context, int64_t code, const char *text, const int64_t *values,
            int64_t count) {
    of(context).stop(code, [&] { return interleave(text, std::span(values, count)); });
  };
  unaryMath = unaryMathTable;
  binaryMath = binaryMathTable;
  argsort = argsortRows;
}

void Session::run(std::span<const TenonTensor> tensors, std::span<TenonTensor> results) {
  ExclusiveUse use(running);
  model->signature.check(tensors);
  writes.checkOverlap(tensors);
  if (results.size() != model->signature.outputs.size())
    runtime::fail(TENON_MISUSE, "the model has ", model->signature.outputs.size(),
                  " outputs, but was given room for ", results.size());
  for (size_t index = 0; index < tensors.size(); ++index)
    arguments[index] = {tensors[index].data ? tensors[index].data : noElements,
                        tensors[index].shape};
  for (size_t index = tensors.size(); index < arguments.size(); ++index)
    arguments[index] = writes.stateArgument(index - tensors.size());
  for (Output &output : outputs)
    output.hasShape = false;
  message.clear();
  budget.startCall();
  if (isProfiling)
    profile.start();

  // In this order, a cancellation is either seen here or sets the status afterwards.
  std::atomic_ref(status).store(TENON_ABI_OK);
  Deadline deadline(status, secondsForCall);
  int64_t code = cancelled.load() ? TENON_ABI_CANCELLED : model->code.entry(this);
  if (code == TENON_ABI_OK)
    code = std::atomic_ref(status).load();
  if (code != TENON_ABI_OK)
    abandonCall(code);
  if (!std::ranges::all_of(outputs,
                           [](Output &output) { return output.data && output.hasShape; })) {
    message = "the compiled code left an output unwritten";
    abandonCall(TENON_INTERNAL);
  }

  commitWrites(tensors);
  for (size_t index = 0; index < results.size(); ++index) {
    Output &output = outputs[index];
    results[index] = {model->signature.outputs[index].dtype, std::ssize(output.shape),
                      output.shape.data(), std::exchange(output.data, nullptr)};
  }
}

void Session::commitWrites(std::span<const TenonTensor> tensors) {
  std::span values = std::span(outputs).subspan(model->signature.outputs.size());
  for (size_t index = 0; index < values.size(); ++index) {
    if (!writes.fits(index, tensors, values[index].shape)) {
      message = "the compiled code changed the shape of a tensor that it writes to";
      abandonCall(TENON_INTERNAL);
    }
  }
  for (size_t index = 0; index < values.size(); ++index)
    writes.commit(index, tensors, std::exchange(values[index].data, nullptr));
}

void Session::resetState() {
  ExclusiveUse use(running);
  writes.resetState();
}

void Session::abandonCall(int64_t code) {
  for (Output &output : outputs)
    freeOutput(std::exchange(output.data, nullptr));
  if (code == TENON_ABI_CANCELLED)
    runtime::fail(TENON_CANCELLED, "the call was cancelled");
  if (code == TENON_TIMED_OUT)
    runtime::fail(TENON_TIMED_OUT, "the call timed out");
  if (code == TENON_ABI_OUT_OF_MEMORY)
    chunks.clear();
  bool isKnown = code > TENON_ABI_OK && code < TENON_ABI_CANCELLED;
  if (message.empty())
    message = code == TENON_ABI_OUT_OF_MEMORY ? "out of memory" : join("the call failed: ", code);
  runtime::fail(isKnown ? TenonStatusCode(code) : TENON_INTERNAL, message);
}

void Session::setCancelled(bool value) {
  cancelled.store(value);
  int64_t unset = TENON_ABI_OK;
  if (value)
    std::atomic_ref(status).compare_exchange_strong(unset, TENON_ABI_CANCELLED);
}

void Session::setLimits(const TenonLimits &limits) {
  ExclusiveUse use(running);
  secondsForCall = limits.seconds;
  budget.setLimit(limits.bytes);
}

void *Session::reserveChunk(int64_t chunk, int64_t bytes) noexcept {
  try {
    if (chunk >= std::ssize(chunks))
      chunks.resize(chunk + 1);
    Block &block = chunks[chunk];
    if (!budget.takeChunk(chunk, bytes)) {
      block = Block();
    } else if (!block || bytes > block.size()) {
      block = Block(); // The old and the new need not fit in memory together.
      block = Block(withHeadroom(bytes));
      if (!block)
        block = Block(bytes);
    }
    if (block)
      return block.data();
  } catch (const std::bad_alloc &) {
  }
  stop(TENON_ABI_OUT_OF_MEMORY,
       [&] { return budget.describeShortage(bytes, "intermediate results"); });
  return nullptr;
}

void *Session::makeOutput(int64_t index, int64_t bytes) noexcept {
  void *data = budget.take(bytes) ? runtime::allocateOutput(bytes) : nullptr;
  freeOutput(std::exchange(outputs[index].data, data));
  if (!data)
    stop(TENON_ABI_OUT_OF_MEMORY, [&] {
      const auto &ports = model->signature.outputs;
      return budget.describeShortage(bytes, index < std::ssize(ports)
                                                ? join("output '", ports[index].name, "'")
                                                : "a tensor that the model writes to");
    });
  return data;
}

void Session::setOutputShape(int64_t index, std::span<const int64_t> shape) noexcept {
  try {
    outputs[index].shape.assign(shape.begin(), shape.end());
    outputs[index].hasShape = true;
  } catch (const std::bad_alloc &) {
    stop(TENON_ABI_OUT_OF_MEMORY, [] { return std::string(); });
  }
}

} // namespace tenon::runtime
