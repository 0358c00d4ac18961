/// The native compiler. `tenon compile` and the Python API run it as a child process.

#include "core/ir/Blame.h"
#include "debug/Server.h"
#include "driver/Outputs.h"
#include "driver/Pipeline.h"
#include "driver/Summary.h"
#include "support/CrashExcuse.h"
#include "support/InputFiles.h"

#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/CommandLine.h"
#include "llvm/Support/InitLLVM.h"
#include "llvm/Support/Signals.h"

#include <csignal>
#include <iostream>
#include <mutex>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sysexits.h>
#include <unistd.h>

using namespace tenon;
namespace cl = llvm::cl;

namespace {

constexpr int exitModelFault = 1;
constexpr int exitUsage = 2;

constexpr const char *overview =
    "Compiles a model to native code\n\n"
    "  A further entry point follows --and, with options of its own. Give -o with the last.\n";

class Console final : public Reporter {
public:
  bool isJson = false;

  void say(StringRef kind, StringRef message) const {
    if (isJson)
      send(llvm::json::Object{{"kind", kind}, {"message", asJsonText(message)}});
    else
      llvm::errs() << kind << ": " << message << '\n';
  }

  void warn(StringRef message) override { say("warning", message); }

  void progress(StringRef phase, int64_t done, int64_t total) override {
    current = phase.str();
    if (isJson)
      send(llvm::json::Object{
          {"kind", "progress"}, {"phase", phase}, {"done", done}, {"total", total}});
  }

  /// Says where the compiler was when it met a bug in itself.
  void sayWhere() const {
    StringRef node = blamedNode();
    say("bug",
        tenon::format("in the phase '{0}'{1}{2}", current, node.empty() ? "" : ", at ", node));
  }

  /// The caller must not write over these. A path is in hex, since it need not be text.
  void sayInputs() const {
    if (isJson)
      for (const auto &[path, role] : inputFiles())
        send(llvm::json::Object{{"kind", "input"}, {"path", llvm::toHex(path)}, {"role", role}});
  }

  /// Returns `status`, which a caller that ignores SIGCHLD can learn in no other way.
  int end(int status) const {
    if (isJson)
      send(llvm::json::Object{{"kind", "end"}, {"status", status}});
    return status;
  }

  static void answer(llvm::json::Value value) {
    send(llvm::json::Object{{"kind", "answer"}, {"answer", std::move(value)}});
  }

private:
  static void send(llvm::json::Object line) {
    llvm::errs() << format("{0}\n", llvm::json::Value(std::move(line)));
  }

  /// The last phase that was begun.
  std::string current = "start";
};

/// Signal handlers need it too.
Console console;

/// The flags that are no options of a compilation.
struct CommandLine {
  CompileOptions options;
  Flags flags;
  cl::cat ours{flags.category};
  cl::opt<std::string> model{cl::Positional, cl::Required, cl::desc("MODEL"), ours};
  cl::opt<std::string> output{"o", cl::init("-"),
                              cl::desc("The file to write, or - for the standard output"), ours};
  cl::opt<bool> printExport{"print-export", cl::desc("MODEL is an export: write it as text"), ours};
  cl::opt<bool> listOps{"list-ops", cl::desc("Print the ATen ops that have a rule, and exit"),
                        cl::callback([](const bool &) {
                          for (StringRef op : supportedAtenOps())
                            llvm::outs() << op << '\n';
                          std::exit(console.end(0));
                        }),
                        ours};
  cl::opt<bool> json{
      "json", cl::desc("Report to the calling process in lines of JSON, and end with it"), ours};
  cl::opt<bool> serve{"serve", cl::desc("Answer requests about the model, one line of JSON each"),
                      ours};
};

/// Ends the process, where that is no bug in Tenon and nothing can be thrown.
[[noreturn]] void refuse(StringRef message) {
  llvm::sys::RunInterruptHandlers();
  console.say("error", message);
  std::_Exit(console.end(exitModelFault));
}

/// As `refuse`, but it allocates nothing, since that would fail too.
[[noreturn]] void refuseForMemory() {
  // A second thread that runs out waits here for the end.
  static std::recursive_mutex first;
  first.lock();
  llvm::sys::RunInterruptHandlers();
  constexpr const char *message = "there is not enough memory to compile the model";
  if (console.isJson)
    llvm::errs() << R"({"kind":"error","message":")" << message << "\"}\n"
                 << R"({"kind":"end","status":)" << exitModelFault << "}\n";
  else
    llvm::errs() << "error: " << message << '\n';
  std::_Exit(exitModelFault);
}

/// At a limit such as `ulimit -v`, any step can fail in any way: a stack cannot grow, say.
bool isShortOfMemory() {
  // More than a thread's stack, or than any step asks for without checking.
  constexpr size_t margin = size_t{32} << 20;
  void *room = mmap(nullptr, margin, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (room != MAP_FAILED)
    munmap(room, margin);
  return room == MAP_FAILED;
}

/// Ends the process if what looks like a bug has another cause.
void refuseIfExcused() {
  if (isShortOfMemory())
    refuseForMemory();
  if (std::string change = describeChangedInput(); !change.empty())
    refuse(change);
  if (!CrashExcuse::current().empty())
    refuse(CrashExcuse::current());
}

/// The kernel's signal also comes when only the thread that started this process ends. The process
/// then keeps its parent's id, and gets the signal again later.
void endWithCaller() {
  static const pid_t caller = getppid();
  struct sigaction action{};
  action.sa_flags = SA_RESTART;
  action.sa_handler = [](int) {
    if (getppid() == caller)
      return;
    llvm::sys::RunInterruptHandlers();
    std::_Exit(EX_UNAVAILABLE);
  };
  sigaction(SIGRTMIN, &action, nullptr);
  // The caller's thread may have had it blocked.
  sigemptyset(&action.sa_mask);
  sigprocmask(SIG_SETMASK, &action.sa_mask, nullptr);
  prctl(PR_SET_PDEATHSIG, SIGRTMIN);
}

void serve(StringRef path, const CompileOptions &options) {
  console.progress("read", 0, 0);
  debug::Server server(path, options, console);
  console.sayInputs();
  for (std::string line; std::getline(std::cin, line);) {
    llvm::Expected<llvm::json::Value> request = llvm::json::parse(line);
    if (!request)
      fail<UsageError>("a request is no JSON: {0}", llvm::toString(request.takeError()));
    Console::answer(server.answer(*request));
  }
}

int run(int argc, char **argv) {
  CommandLine given;
  given.options.declare(given.flags);
  cl::HideUnrelatedOptions(given.flags.category);
  std::vector<EntryModel> models;
  for (char **first = argv, **end = argv + argc; first != end;) {
    char **next = std::find(first + 1, end, StringRef("--and"));
    SmallVector<const char *> words(first, next);
    words.front() = argv[0];
    cl::ResetAllOptionOccurrences();
    given.options = {};
    if (!cl::ParseCommandLineOptions(static_cast<int>(words.size()), words.data(), overview,
                                     &llvm::errs()))
      return exitUsage;
    models.push_back({given.model, given.options});
    first = next;
  }

  // The linker resets every flag of the process.
  std::string output = given.output;
  try {
    if (given.serve) {
      serve(given.model, models.front().options);
    } else if (given.printExport) {
      printExport(given.model, output);
    } else {
      compileEntries(models, output, console);
      console.sayInputs();
    }
    return 0;
  } catch (const UsageError &error) {
    console.say("error", error.what());
    return exitUsage;
  } catch (const Error &error) {
    console.say("error", error.what());
    return exitModelFault;
  } catch (const std::bad_alloc &) {
    refuseForMemory();
  } catch (const std::exception &error) {
    if (StringRef(error.what()).contains(std::strerror(ENOMEM)))
      refuseForMemory();
    refuseIfExcused();
    console.sayWhere();
    console.say("error", error.what());
    return EX_SOFTWARE;
  }
}

} // namespace

int main(int argc, char **argv) {
  console.isJson = llvm::is_contained(ArrayRef(argv, argc), StringRef("--json"));
  if (console.isJson) {
    endWithCaller();
    // If the caller has ended already, this write ends the process.
    console.progress("start", 0, 0);
  }
  // This comes before LLVM's handler, which prints the stack.
  llvm::sys::AddSignalHandler([](void *) { refuseIfExcused(); }, nullptr);
  llvm::InitLLVM start(argc, argv);
  llvm::sys::AddSignalHandler([](void *) { console.sayWhere(); }, nullptr);
  llvm::install_bad_alloc_error_handler([](void *, const char *, bool) {
    if (CrashExcuse::current().empty() || isShortOfMemory())
      refuseForMemory();
    refuse(CrashExcuse::current());
  });
  // A write past the limit on file sizes then fails as one to a full disk does.
  std::signal(SIGXFSZ, SIG_IGN);
  llvm::setBugReportMsg("This is a bug in Tenon.\n");
  return console.end(run(argc, argv));
}
