#include "Compiled.h"

#include "Arrays.h"
#include "driver/Pipeline.h"

#include "llvm/Support/FileSystem.h"
#include "llvm/Support/FileUtilities.h"

#include <sys/mman.h>
#include <unistd.h>

namespace tenon::test {
namespace {

void succeed(TenonStatus *status) {
  if (!status)
    return;
  std::string message = tenonStatusMessage(status);
  TenonStatusCode code = tenonStatusCode(status);
  tenonStatusFree(status);
  if (code == TENON_BAD_INPUT || code == TENON_CHECK_FAILED)
    throw Error(message);
  throw InternalError(message);
}

/// A copy that cannot be written, and that cannot be overrun on one side, without a crash.
Array guarded(const Array &array, bool atEnd) {
  int64_t page = sysconf(_SC_PAGESIZE), room = llvm::alignTo(array.bytes(), page);
  auto *pages = static_cast<char *>(
      mmap(nullptr, room + 2 * page, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
  check(pages != MAP_FAILED, "there is no memory for an input");
  std::shared_ptr<void> owner(pages, [=](void *start) { munmap(start, room + 2 * page); });
  char *data = pages + page + (atEnd ? room - array.bytes() : 0);
  mprotect(pages + page, room, PROT_READ | PROT_WRITE);
  std::copy_n(array.data(), array.bytes(), data);
  mprotect(pages + page, room, PROT_READ);
  return Array::borrow(array.dtype(), array.shape(), data, owner);
}

std::vector<Array> runIn(TenonSession *session, ArrayRef<Array> inputs, int64_t outputCount) {
  std::vector<TenonTensor> given, taken(outputCount);
  for (const Array &input : inputs)
    given.push_back({static_cast<TenonDType>(input.dtype()), input.rank(), input.shape().data(),
                     const_cast<char *>(input.data())});
  succeed(tenonSessionRun(session, given.data(), given.size(), taken.data(), outputCount));
  std::vector<Array> outputs;
  for (const TenonTensor &output : taken)
    outputs.push_back(Array::borrow(static_cast<DType>(output.dtype),
                                    ArrayRef(output.shape, output.rank), output.data,
                                    std::shared_ptr<void>(output.data, tenonOutputFree)));
  return outputs;
}

} // namespace

std::vector<std::string> runnableTargets() {
  std::vector<std::string> targets;
#ifdef __x86_64__
  targets.emplace_back("x86-64-v2");
  if (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma"))
    targets.emplace_back("x86-64-v3");
  if (__builtin_cpu_supports("avx512bw") && __builtin_cpu_supports("avx512vl"))
    targets.emplace_back("x86-64-v4");
#endif
  if (targets.empty())
    targets.emplace_back("host");
  return targets;
}

Compiled::Compiled(const Program &program, StringRef target)
    : outputCount(mlir::func::FuncOp(program.function).getNumResults()) {
  llvm::SmallString<64> path;
  check(!llvm::sys::fs::createTemporaryFile("differential", "tenon", path), "no temporary file");
  llvm::FileRemover remover(path);
  mlir::OwningOpRef<mlir::ModuleOp> copy = program.module.get().clone();
  CompileOptions options;
  options.target = target;
  options.verifyEach = true;
  // Guard pages then lie between the temporaries too.
  if (std::getenv("TENON_GUARD_PAGES"))
    options.disabled = {"share-memory"};
  Reporter silent;
  compileCore(*copy, options, path, silent);

  for (int64_t threads : {1, 2}) {
    TenonLoadOptions loading;
    tenonLoadOptionsInit(&loading);
    loading.threads = threads;
    TenonModel *model = nullptr;
    succeed(tenonModelLoad(path.c_str(), &loading, &model));
    TenonSession *session = nullptr;
    TenonStatus *status = tenonSessionCreate(model, &session);
    tenonModelDestroy(model);
    succeed(status);
    sessions.emplace_back(session, tenonSessionDestroy);
  }
}

std::vector<Array> Compiled::run(ArrayRef<Array> inputs) {
  std::vector<Array> outputs[2];
  for (int index : {0, 1}) {
    std::vector<Array> copies;
    for (const Array &input : inputs)
      copies.push_back(guarded(input, /*atEnd=*/index == 0));
    outputs[index] = runIn(sessions[index].get(), copies, outputCount);
  }
  for (auto [position, one, two] : llvm::enumerate(outputs[0], outputs[1]))
    if (one.shape() != two.shape() ||
        StringRef(one.data(), one.bytes()) != StringRef(two.data(), two.bytes()))
      fail<InternalError>("output {0} depends on the number of threads: {1}", position,
                          firstDifference(two, one, [](double) { return 0; }));
  return outputs[0];
}

std::string firstDifference(const Array &got, const Array &wanted,
                            function_ref<double(double)> tolerance) {
  if (got.dtype() != wanted.dtype() || got.shape() != wanted.shape())
    return tenon::format("it is {0}{1}, not {2}{3}", got.dtype(), bracketed(got.shape()),
                         wanted.dtype(), bracketed(wanted.shape()));
  int64_t bytes = bytesOf(got.dtype());
  for (int64_t index : llvm::seq(got.count())) {
    if (std::memcmp(got.data() + index * bytes, wanted.data() + index * bytes, bytes) == 0)
      continue;
    double a = got.real(index), b = wanted.real(index);
    bool isClose =
        std::isfinite(b) ? std::abs(a - b) <= tolerance(b) : std::isnan(a) && std::isnan(b);
    if (!isFloat(got.dtype()) || !isClose)
      return tenon::format("element {0} of {1}{2} is {3}, not {4} within {5:e}", index, got.dtype(),
                           bracketed(got.shape()), textOfElement(got, index),
                           textOfElement(wanted, index), tolerance(b));
  }
  return "";
}

} // namespace tenon::test
