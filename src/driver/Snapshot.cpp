#include "driver/Snapshot.h"

#include "core/ir/Call.h"
#include "core/ir/Dialect.h"
#include "support/InputFiles.h"
#include "support/MappedFile.h"
#include "support/OutputFile.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/IR/Builders.h"
#include "mlir/Parser/Parser.h"
#include "llvm/Support/xxhash.h"

namespace tenon {
namespace {

constexpr llvm::StringLiteral headerAttribute = "tenon.snapshot";
constexpr int64_t formatVersion = 2;

std::string weightsPathOf(StringRef path) { return path.str() + ".weights"; }

int64_t checksumOf(const WeightTable &weights) {
  std::vector<uint64_t> parts;
  for (int64_t position : llvm::seq(weights.size())) {
    parts.push_back(
        llvm::xxh3_64bits(StringRef(weights[position].data(), weights[position].bytes())));
    MappedFile::noteRead(weights[position].bytes());
  }
  return static_cast<int64_t>(llvm::xxh3_64bits(
      StringRef(reinterpret_cast<const char *>(parts.data()), parts.size() * sizeof(uint64_t))));
}

void readWeights(StringRef path, ArrayRef<int64_t> sizes, mlir::IntegerAttr checksum, bool areFake,
                 WeightTable &table) {
  if (sizes.empty() || (areFake && !llvm::sys::fs::exists(path))) {
    for (int64_t bytes : sizes)
      table.add(Array::zeros(DType::U8, bytes));
    return;
  }
  try {
    noteInput(path, "the model's weights");
    MappedFile file = MappedFile::open(path);
    StringRef rest = file.bytes;
    for (int64_t bytes : sizes) {
      check(bytes <= std::ssize(rest), "it is incomplete");
      table.add(Array::borrow(DType::U8, bytes, rest.data(), file.owner));
      rest = rest.drop_front(bytes);
    }
    check(!checksum || checksum.getValue().getSExtValue() == checksumOf(table),
          "it is damaged, or belongs to another model");
  } catch (const Error &error) {
    fail("its weights, {0}: {1}; --fake-weights compiles with zeros", path, error.what());
  }
}

Snapshot parseSnapshot(StringRef path, const ReadOptions &options, mlir::MLIRContext &context) {
  context.loadDialect<TenonDialect, mlir::func::FuncDialect>();
  std::string problem;
  mlir::ScopedDiagnosticHandler handler(&context, [&](mlir::Diagnostic &diagnostic) {
    if (problem.empty())
      problem = format("{0}: {1}", describe(diagnostic.getLocation()), diagnostic.str());
  });
  noteInput(path, "the model");
  std::string text = MappedFile::open(path).bytes.str();
  check(StringRef(text).contains(headerAttribute),
        "it is not a file that --compile-to or --dump-ir wrote");
  // The verifier needs the weights.
  auto module = mlir::parseSourceString<mlir::ModuleOp>(
      text, mlir::ParserConfig(&context, /*verifyAfterParse=*/false), path);
  check(bool(module), "{0}", problem);

  auto header = module.get()->getAttrOfType<mlir::DictionaryAttr>(headerAttribute);
  auto version = header ? header.getAs<mlir::IntegerAttr>("version") : nullptr;
  check(version && version.getValue() == formatVersion, "another version of Tenon wrote it");
  auto phase = header.getAs<mlir::StringAttr>("phase");
  auto summary = header.getAs<mlir::StringAttr>("summary");
  auto saved = header.getAs<mlir::StringAttr>("options");
  auto sizes = header.getAs<mlir::DenseI64ArrayAttr>("weight_bytes");
  check(!module->walk([](KeptOp) { return mlir::WalkResult::interrupt(); }).wasInterrupted(),
        "it was made with --keep-op, so it cannot be resumed; compile the model itself");
  check(phase && summary && saved && sizes &&
            llvm::hasSingleElement(module->getOps<mlir::func::FuncOp>()),
        "it must hold one function, and a whole {0}", headerAttribute);
  module.get()->removeAttr(headerAttribute);
  readWeights(weightsPathOf(path), sizes.asArrayRef(),
              header.getAs<mlir::IntegerAttr>("weights_checksum"), options.fakesWeights,
              weightsOf(&context));
  return {{phase.str(), summary.str(), saved.str()}, std::move(module)};
}

} // namespace

static void writeWeights(const WeightTable &weights, StringRef path) {
  OutputFile file(weightsPathOf(path));
  for (int64_t position : llvm::seq(weights.size())) {
    const Array &weight = weights[position];
    file.write({weight.data(), static_cast<size_t>(weight.bytes())});
    MappedFile::noteRead(weight.bytes());
  }
  file.finish();
}

void writeSnapshot(mlir::ModuleOp module, const SnapshotHeader &given, StringRef path,
                   bool withWeights) {
  OutputFile file(path);
  const WeightTable &weights = weightsOf(module.getContext());
  auto sizes = llvm::map_to_vector(llvm::seq(weights.size()),
                                   [&](int64_t position) { return weights[position].bytes(); });
  mlir::Builder builder(module.getContext());
  mlir::NamedAttrList header;
  header.set("version", builder.getI64IntegerAttr(formatVersion));
  header.set("phase", builder.getStringAttr(given.phase));
  header.set("summary", builder.getStringAttr(given.summary));
  header.set("options", builder.getStringAttr(given.options));
  header.set("weight_bytes", builder.getDenseI64ArrayAttr(sizes));
  if (withWeights && weights.size() > 0) {
    header.set("weights_checksum", builder.getI64IntegerAttr(checksumOf(weights)));
    writeWeights(weights, path);
  }
  module->setAttr(headerAttribute, header.getDictionary(module.getContext()));
  std::string text;
  llvm::raw_string_ostream stream(text);
  module.print(stream, mlir::OpPrintingFlags().enableDebugInfo().useLocalScope());
  module->removeAttr(headerAttribute);

  file.write(text + '\n');
  file.finish();
}

Snapshot readSnapshot(StringRef path, const ReadOptions &options, mlir::MLIRContext &context) {
  try {
    return parseSnapshot(path, options, context);
  } catch (const Error &error) {
    fail("{0}: {1}", path, error.what());
  }
}

} // namespace tenon
