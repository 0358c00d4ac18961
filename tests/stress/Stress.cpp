/// Puts one model under load: `stress MODEL.tenon calls [COUNT]` or `stress MODEL.tenon
/// throughput`.

#include "Caller.h"

#include <algorithm>
#include <atomic>
#include <barrier>
#include <chrono>
#include <cstdio>
#include <fstream>
#include <memory>
#include <string>
#include <thread>
#include <unistd.h>

namespace tenon::test {
namespace {

using namespace std::chrono_literals;
using ModelHandle = std::unique_ptr<TenonModel, void (*)(TenonModel *)>;

constexpr int callerCount = 8;
constexpr int rounds = 10;
constexpr int64_t largestBatch = 6;
constexpr int64_t longestLength = 300;
/// Over 90,000 calls, this shows a leak of the smallest block in each.
constexpr double mostGrowth = 2e6;
constexpr int crowding = 4;
constexpr auto measuringTime = 3s;

#if __has_feature(thread_sanitizer) || __has_feature(address_sanitizer)
/// A sanitizer's own memory grows.
constexpr bool judgesMemory = false;
#else
constexpr bool judgesMemory = true;
#endif

ModelHandle load(const char *path, int64_t threads) {
  TenonLoadOptions options;
  tenonLoadOptionsInit(&options);
  options.threads = threads;
  TenonModel *model = nullptr;
  TenonStatus *status = tenonModelLoad(path, &options, &model);
  expect(!status, tenonStatusMessage(status));
  return {model, tenonModelDestroy};
}

double residentBytes() {
  double size = 0, resident = 0;
  std::ifstream("/proc/self/statm") >> size >> resident;
  return resident * getpagesize();
}

void makeCall(Caller &caller, int64_t number) {
  auto below = [&](int64_t end) { return static_cast<int64_t>(caller.random() % end); };
  bool isInvalid = number % 10 == 9;
  // Sizes start at 0, but a fault needs an element. One call in eight is large enough to share out.
  int64_t least = isInvalid ? 1 : 0;
  caller.chooseIds(least + below(largestBatch), least + below(below(8) ? 20 : longestLength));
  if (number % 100 == 0)
    caller.raceDeadline();
  caller.callAndCheck(isInvalid ? Fault(1 + below(int64_t(Fault::Last))) : Fault::None);
}

/// The runtime keeps freed outputs of each size, as many as were ever in use at once. Left to
/// chance, that takes many calls to reach its most, and would hide a leak.
void fillCaches(Caller &caller, std::barrier<> &together) {
  for (int64_t length = 1; length <= longestLength; length += 1 + length / 32) {
    caller.chooseIds(largestBatch, length);
    caller.call([&] { together.arrive_and_wait(); });
  }
}

void checkCalls(const char *path, int64_t count) {
  ModelHandle model = load(path, std::max<int64_t>(std::thread::hardware_concurrency(), 2));
  int64_t callsInRound = count / callerCount / rounds;
  std::vector<double> resident;
  std::barrier together(callerCount);
  std::barrier roundEnd(callerCount, [&]() noexcept { resident.push_back(residentBytes()); });
  {
    std::vector<std::jthread> threads(callerCount);
    for (unsigned seed = 0; seed < callerCount; ++seed)
      threads[seed] = std::jthread([&, seed] {
        Caller caller(model.get(), seed);
        fillCaches(caller, together);
        for (int64_t number = 0; number < rounds * callsInRound; ++number) {
          makeCall(caller, number);
          if ((number + 1) % callsInRound == 0)
            roundEnd.arrive_and_wait();
        }
      });
  }
  std::printf("%d threads made %ld calls, one in ten invalid: every answer was right\n",
              callerCount, callsInRound * callerCount * rounds);
  if (!judgesMemory)
    return;
  std::printf("resident MB after each tenth:");
  for (double bytes : resident)
    std::printf(" %.1f", bytes / 1e6);
  std::printf("\n");
  expect(resident.back() - resident.front() < mostGrowth, "memory stays flat");
}

/// `bystanders` are busy threads that have nothing to do with Tenon.
double callsInASecond(const char *path, int64_t callers, int64_t poolThreads, int64_t bystanders) {
  ModelHandle model = load(path, poolThreads);
  std::atomic<int64_t> calls = 0;
  std::vector<std::jthread> threads(callers + bystanders);
  for (int64_t number = 0; number < std::ssize(threads); ++number)
    threads[number] = std::jthread([&, number](const std::stop_token &stop) {
      Caller caller(model.get(), number);
      caller.chooseIds(8, 128);
      while (!stop.stop_requested())
        if (number < callers) {
          caller.call();
          ++calls;
        }
    });
  std::this_thread::sleep_for(measuringTime / 10.0);
  int64_t before = calls;
  auto start = std::chrono::steady_clock::now();
  std::this_thread::sleep_for(measuringTime);
  std::chrono::duration<double> seconds = std::chrono::steady_clock::now() - start;
  return static_cast<double>(calls - before) / seconds.count();
}

void checkThroughput(const char *path) {
  int64_t cores = tenonModelThreads(load(path, 0).get());
  int64_t crowd = crowding * cores;
  std::printf("callers  pool  other busy threads  calls/s  of the best uncrowded\n");
  double best = 0;
  bool holds = true;
  auto measure = [&](int64_t callers, int64_t pool, int64_t bystanders) {
    double rate = callsInASecond(path, callers, pool, bystanders);
    std::printf("%7ld  %4ld  %18ld  %7.0f", callers, pool, bystanders, rate);
    if (callers + pool + bystanders < crowd) {
      best = std::max(best, rate);
      std::printf("\n");
      return;
    }
    // Other threads are due their part of the cores.
    double due = best * static_cast<double>(crowd - bystanders) / static_cast<double>(crowd);
    std::printf("  %3.0f%%%s\n", 100 * rate / due, bystanders ? " of its fair share" : "");
    holds &= rate > due / 2;
  };
  measure(1, cores, 0);
  measure(cores, 1, 0);
  measure(crowd, cores, 0);
  measure(1, crowd, 0);
  measure(crowd, crowd, 0);
  measure(1, cores, crowd - cores);
  expect(holds, "throughput stays above half");
}

} // namespace
} // namespace tenon::test

int main(int argc, char **argv) {
  std::string part = argc > 2 ? argv[2] : "";
  int64_t count = argc > 3 ? std::strtoll(argv[3], nullptr, 10) : 100'000;
  if (part == "calls" && count >= 100) {
    tenon::test::checkCalls(argv[1], count);
  } else if (part == "throughput") {
    tenon::test::checkThroughput(argv[1]);
  } else {
    std::fprintf(stderr, "usage: stress MODEL.tenon calls [COUNT] | throughput\n");
    return 2;
  }
}
