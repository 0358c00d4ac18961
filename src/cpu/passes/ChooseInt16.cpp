#include "cpu/passes/ChooseInt16.h"

#include "cpu/passes/Body.h"
#include "cpu/passes/Passes.h"
#include "transforms/Traversal.h"

#include "llvm/Support/GlobPattern.h"

namespace tenon::cpu {
namespace {

/// Runs are filled up to a multiple of this.
constexpr int64_t runUnit = 2 * panelWidth;
/// With fewer columns, rounding a row takes as long as its products save.
constexpr int64_t fewestColumns = 32;

bool gains(DotOp dot) {
  auto kernel = cast<GenerateOp>(kernelOf(dot));
  RightStorage right = storageOfRight(dot);
  bool hasWeight = storedConstantOf(right.values.getInput()) && !right.scales &&
                   dot.getMethod() != Method::Plain && dot.getMethod() != Method::Lanewise;
  bool isAttention = dot.getMethod() == Method::Plain && isa<GroupOp>(kernel->getParentOp());
  if (!isFloat(dtypeOf(dot)) || !(hasWeight || isAttention))
    return false;
  std::optional<int64_t> run = dot.getExtents().back().constant();
  std::optional<int64_t> columns = shapeOf(kernel).back().constant();
  auto fillsWords = [](int64_t length) {
    return length > 0 && 4 * length >= 3 * runUnit * llvm::divideCeilSigned(length, runUnit);
  };
  return (run ? fillsWords(*run) : isAttention) && columns.value_or(fewestColumns) >= fewestColumns;
}

void forEachProductNamed(mlir::func::FuncOp function, StringRef text,
                         function_ref<void(DotOp)> visit) {
  std::string anywhere = ("*" + text + "*").str();
  llvm::Expected<llvm::GlobPattern> pattern = llvm::GlobPattern::create(anywhere);
  if (!pattern)
    fail<UsageError>("--keep-f32: '{0}' is no pattern: {1}", text,
                     llvm::toString(pattern.takeError()));
  // Products that were merged have the names of them all.
  auto seek = [&](mlir::Location part) {
    return pattern->match(describe(part)) ? mlir::WalkResult::interrupt()
                                          : mlir::WalkResult::advance();
  };
  function.walk([&](DotOp dot) {
    if (dot.getLoc()->walk(seek).wasInterrupted())
      visit(dot);
  });
}

} // namespace

bool namesProduct(mlir::func::FuncOp function, StringRef pattern) {
  bool isFound = false;
  forEachProductNamed(function, pattern, [&](DotOp) { isFound = true; });
  return isFound;
}

void chooseInt16(mlir::func::FuncOp function) {
  auto exempt = function->getAttrOfType<mlir::ArrayAttr>(keptInF32Attribute);
  if (!exempt)
    return;
  function.walk([](DotOp dot) { dot.setInt16(gains(dot)); });
  for (StringRef text : exempt.getAsValueRange<mlir::StringAttr>())
    forEachProductNamed(function, text, [](DotOp dot) { dot.setInt16(false); });
}

} // namespace tenon::cpu
