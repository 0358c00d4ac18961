#include "Session.h"

#include "Argsort.h"
#include "Deadline.h"
#include "Failure.h"
#include "MathTables.h"
#include "OutputMemory.h"
#include "Writes.h"

#include <algorithm>
#include <cstring>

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

void Session::Output::drop() {
  if (void *old = std::exchange(data, nullptr); old != buffer.data)
    freeOutput(old);
}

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
    : TenonContext{}, model(std::move(loaded)), state(*model) {
  size = sizeof(TenonContext);
  weights = model->weights();
  parallelFor = [](TenonContext *context, TenonTask task, const void *captures, int64_t count,
                   int64_t grain) {
    Session &session = of(context);
    auto run = [&] { session.model->pool->run(context, task, captures, count, grain); };
    if (!session.isProfiling)
      return run();
    session.profile.time(context->kernel, /*joinsTasks=*/!session.isSimulating(), [&] {
      if (session.isSimulating())
        return session.profile.timePieces(context, task, captures, count, grain);
      run();
    });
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
  argsort = [](TenonContext *context, const int64_t *keys, int64_t *positions, int64_t rows,
               int64_t length, int64_t count) {
    Session &session = of(context);
    int64_t bytes = count > 0 ? argsortScratchBytes(context->threads, rows, length) : 0;
    if (session.budget.hasRoomFor(bytes))
      return argsortRows(context, keys, positions, rows, length, count);
    session.stop(TENON_ABI_OUT_OF_MEMORY,
                 [&] { return session.budget.describeShortage(bytes, "sorting"); });
  };
  extendState = [](TenonContext *context, int64_t argument, int64_t length) {
    of(context).extend(argument, length);
  };
  saveState = [](TenonContext *context, int64_t argument, const int64_t *starts, int64_t count,
                 int64_t length) { of(context).save(argument, std::span(starts, count), length); };
  slideState = [](TenonContext *context, int64_t argument, int64_t count) {
    Session &session = of(context);
    session.state.slide(*session.signature, argument, count);
  };
}

void Session::run(int64_t position, std::span<const TenonTensor> tensors,
                  std::span<TenonTensor> results, std::span<const TenonBuffer> buffers) {
  ExclusiveUse use(running);
  if (position < 0 || position >= std::ssize(model->entries))
    runtime::fail(TENON_MISUSE, "the model has no entry point ", position);
  const EntryPoint &entry = model->entries[position];
  signature = &entry.signature;
  signature->checkInputs(tensors, allowsUnaligned);
  checkOverlap(*signature, tensors);
  if (results.size() != signature->outputResults.size())
    runtime::fail(TENON_MISUSE, "the model has ", signature->outputResults.size(),
                  " outputs, but was given room for ", results.size());
  checkBuffers(*signature, tensors, buffers);
  arguments.resize(signature->entry.arguments.size());
  inputs = arguments.data();
  for (size_t index = 0; index < tensors.size(); ++index)
    arguments[signature->inputArguments[index]] = {
        tensors[index].data ? tensors[index].data : noElements, tensors[index].shape};
  std::array<uint32_t, 3> words{};
  static constexpr int64_t wordCount = words.size();
  if (signature->randomArgument) {
    words = draws.words();
    arguments[*signature->randomArgument] = {words.data(), &wordCount};
  }
  budget.startCall();
  state.bind(*signature, arguments, budget);
  signature->checkDims(arguments);
  outputs.resize(signature->entry.results.size());
  for (Output &output : outputs) {
    output.hasShape = false;
    output.buffer = {};
  }
  for (size_t index = 0; index < buffers.size(); ++index)
    outputs[signature->outputResults[index]].buffer = buffers[index];
  message.clear();
  threads = isSimulating() ? simulatedThreads : model->pool->threads();
  if (isProfiling)
    profile.start();

  // In this order, a cancellation is either seen here or sets the status afterwards.
  std::atomic_ref(status).store(TENON_ABI_OK);
  Deadline deadline(status, secondsForCall);
  int64_t code = cancelled.load() ? int64_t{TENON_ABI_CANCELLED} : entry.function(this);
  if (code == TENON_ABI_OK)
    code = std::atomic_ref(status).load();
  if (code != TENON_ABI_OK)
    abandonCall(code);
  checkResults(tensors);
  if (!buffers.empty())
    checkRoom(results);

  commitWrites(tensors);
  ++draws.calls;
  for (size_t index = 0; index < results.size(); ++index) {
    Output &output = outputs[signature->outputResults[index]];
    if (!buffers.empty() && output.data != output.buffer.data) {
      if (output.bytes > 0)
        std::memcpy(output.buffer.data, output.data, output.bytes);
      freeOutput(std::exchange(output.data, output.buffer.data));
    }
    results[index] = {signature->outputs.ports[index].dtype, std::ssize(output.shape),
                      output.shape.data(), std::exchange(output.data, nullptr)};
  }
}

void Session::checkResults(std::span<const TenonTensor> tensors) {
  for (size_t index = 0; index < outputs.size(); ++index) {
    const Manifest::Port &port = signature->entry.results[index];
    const Output &output = outputs[index];
    if (!port.isInPlace && !(output.data && output.hasShape &&
                             (!port.isState || output.shape.size() == port.shape.size()))) {
      message = "the compiled code left an output unwritten";
      abandonCall(TENON_INTERNAL);
    }
  }
  for (auto [input, result] : signature->writtenInputs) {
    if (!std::ranges::equal(outputs[result].shape,
                            std::span(tensors[input].shape, tensors[input].rank))) {
      message = "the compiled code changed the shape of a tensor that it writes to";
      abandonCall(TENON_INTERNAL);
    }
  }
}

void Session::checkRoom(std::span<TenonTensor> results) {
  for (size_t index = 0; index < results.size(); ++index) {
    const TenonPort &port = signature->outputs.ports[index];
    const Output &output = outputs[signature->outputResults[index]];
    results[index] = {port.dtype, std::ssize(output.shape), output.shape.data(), nullptr};
    if (output.bytes > output.buffer.bytes && message.empty())
      message = join("output '", port.name, "' needs ", output.bytes, " bytes, and its buffer has ",
                     output.buffer.bytes);
  }
  if (!message.empty())
    abandonCall(TENON_BUFFER_TOO_SMALL);
}

void Session::commitWrites(std::span<const TenonTensor> tensors) {
  auto take = [&](size_t result) {
    return OwnedOutput(std::exchange(outputs[result].data, nullptr));
  };
  for (auto [input, result] : signature->writtenInputs)
    overwrite(tensors[input], take(result).get());
  for (size_t result = 0; result < outputs.size(); ++result)
    if (signature->entry.results[result].isState)
      state.commit(*signature, result, outputs[result].shape, take(result));
    else if (signature->entry.results[result].isRandom)
      outputs[result].drop();
}

void Session::withState(const std::function<void(State &)> &use) {
  ExclusiveUse exclusive(running);
  use(state);
}

void Session::extend(int64_t argument, int64_t length) noexcept {
  try {
    arguments[argument] = state.extend(*signature, argument, length, budget);
  } catch (const std::bad_alloc &) {
    stop(TENON_ABI_OUT_OF_MEMORY, [&] {
      return join("out of memory: the state '", signature->entry.arguments[argument].name,
                  "' cannot grow to the length ", length, budget.describeRefusal());
    });
  }
}

void Session::save(int64_t argument, std::span<const int64_t> starts, int64_t length) noexcept {
  try {
    state.save(*signature, argument, starts, length, budget);
  } catch (const std::bad_alloc &) {
    stop(TENON_ABI_OUT_OF_MEMORY, [&] {
      return join("out of memory: cannot keep the elements that the call overwrites in the state '",
                  signature->entry.arguments[argument].name, "'", budget.describeRefusal());
    });
  }
}

void Session::abandonCall(int64_t code) {
  state.undo();
  for (Output &output : outputs)
    output.drop();
  if (code == TENON_ABI_CANCELLED)
    runtime::fail(TENON_CANCELLED, "the call was cancelled");
  if (code == TENON_TIMED_OUT)
    runtime::fail(TENON_TIMED_OUT, "the call timed out");
  if (code == TENON_ABI_OUT_OF_MEMORY)
    chunks.clear();
  bool isKnown =
      (code > TENON_ABI_OK && code < TENON_ABI_CANCELLED) || code == TENON_BUFFER_TOO_SMALL;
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

void Session::simulateThreads(int64_t count) {
  ExclusiveUse use(running);
  if (count < 0 || count > mostThreads)
    runtime::fail(TENON_MISUSE, "the simulated threads must be from 0 to ", mostThreads, ", not ",
                  count);
  simulatedThreads = count;
}

void Session::setDraws(const Draws &value) {
  ExclusiveUse use(running);
  draws = value;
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
  Output &output = outputs[index];
  output.drop();
  output.bytes = bytes;
  // With too small a buffer the call goes on, to find every shape.
  if (bytes > 0 && bytes <= output.buffer.bytes &&
      reinterpret_cast<uintptr_t>(output.buffer.data) % TENON_ALIGNMENT == 0)
    return output.data = output.buffer.data;
  void *data = output.data = budget.take(bytes) ? runtime::allocateOutput(bytes) : nullptr;
  if (!data)
    stop(TENON_ABI_OUT_OF_MEMORY, [&] {
      const Manifest::Port &port = signature->entry.results[index];
      return budget.describeShortage(bytes, port.writes || port.isState
                                                ? join("the new value of '", port.name, "'")
                                                : join("output '", port.name, "'"));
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
