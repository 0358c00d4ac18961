#include "formats/torch/Bytecode.h"

#include "mlir/Bytecode/BytecodeImplementation.h"
#include "mlir/IR/AffineMap.h"
#include "mlir/IR/BuiltinAttributes.h"

#include <sys/mman.h>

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

/// Takes a number from the front of `bytes`. Its lowest bit that is set gives its length. One of
/// more than two bytes, which no count of dialects needs, leaves `bytes` empty.
uint64_t takeShortNumber(StringRef &bytes) {
  size_t length = bytes.empty() ? 0 : llvm::countr_zero<uint8_t>(bytes[0]) + 1;
  uint16_t word = 0;
  bool fits = length <= std::min(bytes.size(), sizeof(word));
  if (fits)
    std::memcpy(&word, bytes.data(), length);
  bytes = fits ? bytes.drop_front(length) : "";
  return word >> length;
}

/// MLIR 22 refuses a dialect that has a version. Version 1 of `builtin` and `func` adds a last
/// property to modules and functions, which its reader passes over. So this gives the start of the
/// file without those entries, and with a longer producer's name, which keeps the rest in place.
/// It is empty if there are none.
std::string startWithoutVersions(StringRef bytes) {
  constexpr char dialectSection = 1;
  constexpr llvm::StringLiteral versionOne = "\x07\x03\x03";
  size_t producerEnd = bytes.find('\0');
  StringRef rest = bytes.substr(producerEnd).substr(1);
  if (!rest.consume_front({&dialectSection, 1}))
    return "";
  size_t lengthStart = bytes.size() - rest.size();
  uint64_t length = takeShortNumber(rest);
  size_t lengthBytes = bytes.size() - rest.size() - lengthStart;

  std::string dialects;
  auto copyNumber = [&] {
    StringRef before = rest;
    uint64_t number = takeShortNumber(rest);
    dialects += before.drop_back(rest.size()).take_front(sizeof(uint16_t));
    return number;
  };
  size_t dropped = 0;
  for (uint64_t count = copyNumber(); count > 0 && !rest.empty(); --count) {
    size_t start = dialects.size();
    if (copyNumber() % 2 == 0)
      continue;
    if (!rest.consume_front(versionOne))
      return "";
    // Clears the number's lowest bit, which says that a version follows.
    dialects[start] = static_cast<char>(dialects[start] ^ (1 << (dialects.size() - start)));
    dropped += versionOne.size();
  }
  if (dropped == 0 || rest.empty() || length < dropped)
    return "";
  uint16_t word = ((length - dropped) * 2 + 1) << (lengthBytes - 1);
  return bytes.take_front(producerEnd).str() + std::string(dropped, ' ') + '\0' + dialectSection +
         std::string(reinterpret_cast<const char *>(&word), lengthBytes) + dialects;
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
  std::string start = startWithoutVersions(file.bytes);
  // The mapping is private, so a write to it does not reach the file.
  char *mapped = const_cast<char *>(file.bytes.data());
  if (llvm::isAddrAligned(page, mapped) &&
      mprotect(mapped, start.size(), PROT_READ | PROT_WRITE) == 0) {
    llvm::copy(start, mapped);
    return std::make_unique<Mapped>(file, name);
  }
  auto copy = llvm::WritableMemoryBuffer::getNewUninitMemBuffer(file.bytes.size(), name, page);
  llvm::copy(file.bytes, copy->getBufferStart());
  llvm::copy(start, copy->getBufferStart());
  return copy;
}

void acceptNewerAffineMaps(mlir::ParserConfig &config) {
  config.getBytecodeReaderConfig().attachAttributeCallback(&readAffineMap);
}

} // namespace tenon::torch
