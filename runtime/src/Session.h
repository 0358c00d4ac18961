#pragma once

#include "Draws.h"
#include "MemoryBudget.h"
#include "Profile.h"
#include "State.h"

#include <functional>

namespace tenon::runtime {

/// The context that compiled code runs in, and the memory that it keeps from call to call.
class Session : private TenonContext {
public:
  explicit Session(std::shared_ptr<const Model> model);

  /// `buffers` is empty, or has one for each result.
  void run(int64_t entry, std::span<const TenonTensor> tensors, std::span<TenonTensor> results,
           std::span<const TenonBuffer> buffers);
  /// Calls `use` with the state, and fails if a call is running.
  void withState(const std::function<void(State &)> &use);
  int64_t stateLength() const { return state.length(); }
  void setCancelled(bool value);
  void setLimits(const TenonLimits &limits);
  void setDraws(const Draws &value);
  void allowUnaligned(bool value) { allowsUnaligned = value; }
  void setProfiling(bool value) { isProfiling = value; }
  void simulateThreads(int64_t count);
  std::span<const TenonEvent> events() const { return profile.events; }
  std::span<const TenonPiece> pieces() const { return profile.pieces; }

private:
  struct Output {
    /// Frees `data`, unless it is the caller's.
    void drop();

    void *data = nullptr;
    int64_t bytes = 0;
    /// The caller's, if it gave one.
    TenonBuffer buffer{};
    std::vector<int64_t> shape;
    bool hasShape = false;
  };

  static Session &of(TenonContext *context) { return *static_cast<Session *>(context); }

  bool isSimulating() const { return isProfiling && simulatedThreads > 0; }
  void *reserveChunk(int64_t chunk, int64_t bytes) noexcept;
  void *makeOutput(int64_t index, int64_t bytes) noexcept;
  void setOutputShape(int64_t index, std::span<const int64_t> shape) noexcept;
  /// Sets the status unless it is set. Only the thread that did so goes on to `describe`.
  void stop(int64_t code, auto describe) noexcept;
  void extend(int64_t argument, int64_t length) noexcept;
  void save(int64_t argument, std::span<const int64_t> starts, int64_t length) noexcept;
  void checkResults(std::span<const TenonTensor> tensors);
  void checkRoom(std::span<TenonTensor> results);
  void commitWrites(std::span<const TenonTensor> tensors);
  [[noreturn]] void abandonCall(int64_t code);

  std::shared_ptr<const Model> model;
  State state;
  Draws draws;
  /// Of the running call.
  const Signature *signature = nullptr;
  std::vector<Block> chunks;
  std::vector<TenonArgument> arguments;
  std::vector<Output> outputs;
  std::string message;
  MemoryBudget budget;
  double secondsForCall = 0;
  bool allowsUnaligned = false;
  Profile profile;
  bool isProfiling = false;
  int64_t simulatedThreads = 0;
  std::atomic<bool> running = false;
  std::atomic<bool> cancelled = false;
};

} // namespace tenon::runtime
