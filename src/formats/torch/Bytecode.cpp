#include "formats/torch/Bytecode.h"

#include "mlir/Bytecode/BytecodeImplementation.h"
#include "mlir/IR/AffineMap.h"
#include "mlir/IR/BuiltinAttributes.h"

namespace tenon::torch {
namespace {

constexpr uint64_t affineMapCode = 23;
/// What a map starts with if it has no dims, and lists its symbols and results.
constexpr uint64_t symbolicMapHeader = 3;
/// No expression of a size nests so deeply.
constexpr int deepestExpression = 128;

/// An operator comes before its operands. Null if it is malformed.
mlir::AffineExpr readExpression(mlir::DialectBytecodeReader &reader, uint64_t symbols, int depth) {
  enum : uint8_t { Symbol = 1, Constant, FirstOperator };
  using Kind = mlir::AffineExprKind;
  constexpr Kind operators[] = {Kind::Add, Kind::Mul, Kind::Mod, Kind::FloorDiv, Kind::CeilDiv};
  uint64_t kind = 0;
  if (depth > deepestExpression || failed(reader.readVarInt(kind)))
    return nullptr;
  if (uint64_t position = 0; kind == Symbol && succeeded(reader.readVarInt(position)))
    return position < symbols ? getAffineSymbolExpr(position, reader.getContext()) : nullptr;
  if (int64_t value = 0; kind == Constant && succeeded(reader.readSignedVarInt(value)))
    return getAffineConstantExpr(value, reader.getContext());
  if (kind < FirstOperator || kind - FirstOperator >= std::size(operators))
    return nullptr;
  mlir::AffineExpr left = readExpression(reader, symbols, depth + 1);
  mlir::AffineExpr right = left ? readExpression(reader, symbols, depth + 1) : nullptr;
  return right ? getAffineBinaryOpExpr(operators[kind - FirstOperator], left, right) : nullptr;
}

/// Leaves `attribute` null, for MLIR's own reader, unless it is such a map.
mlir::LogicalResult readAffineMap(mlir::DialectBytecodeReader &reader, StringRef dialect,
                                  mlir::Attribute &attribute) {
  auto nextIs = [&](uint64_t wanted) {
    uint64_t number = 0;
    return succeeded(reader.readVarInt(number)) && number == wanted;
  };
  if (dialect != "builtin" || !nextIs(affineMapCode) || !nextIs(symbolicMapHeader))
    return mlir::success();
  uint64_t symbols = 0;
  uint64_t count = 0;
  if (failed(reader.readVarInt(symbols)) || failed(reader.readVarInt(count)) || symbols > INT32_MAX)
    return mlir::failure();
  SmallVector<mlir::AffineExpr> results;
  while (results.size() < count)
    if (!results.emplace_back(readExpression(reader, symbols, 0)))
      return reader.emitError("an affine map is malformed");
  attribute =
      mlir::AffineMapAttr::get(mlir::AffineMap::get(0, symbols, results, reader.getContext()));
  return mlir::success();
}

} // namespace

std::unique_ptr<llvm::MemoryBuffer> bytecodeBuffer(const MappedFile &file, StringRef name) {
  struct Mapped : llvm::MemoryBuffer {
    Mapped(MappedFile file, StringRef name) : file(std::move(file)), name(name) {
      init(this->file.bytes.begin(), this->file.bytes.end(), false);
    }
    StringRef getBufferIdentifier() const override { return name; }
    BufferKind getBufferKind() const override { return MemoryBuffer_MMap; }
    MappedFile file;
    std::string name;
  };
  const llvm::Align page(4096);
  if (llvm::isAddrAligned(page, file.bytes.data()))
    return std::make_unique<Mapped>(file, name);
  auto copy = llvm::WritableMemoryBuffer::getNewUninitMemBuffer(file.bytes.size(), name, page);
  llvm::copy(file.bytes, copy->getBufferStart());
  return copy;
}

void acceptNewerAffineMaps(mlir::ParserConfig &config) {
  config.getBytecodeReaderConfig().attachAttributeCallback(&readAffineMap);
}

} // namespace tenon::torch
