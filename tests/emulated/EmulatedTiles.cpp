/// Makes `tenon-compile-emulated-amx`, by taking the place of `TileInstructions.cpp`. The target
/// x86-64-v3 then gets the microkernels for AMX, with each tile instruction as plain loops that
/// follow Intel's manual. Where the hardware would raise an exception, the loops trap.

#include "cpu/codegen/TileInstructions.h"
#include "support/Error.h"

#include "llvm/IR/IntrinsicsX86.h"
#include "llvm/IR/ValueSymbolTable.h"

namespace tenon::cpu {
namespace {

namespace Intrinsic = llvm::Intrinsic;

constexpr int64_t tileCount = 8;
constexpr int64_t mostRows = 16;
constexpr int64_t mostRowBytes = 64;
constexpr int64_t tileBytes = mostRows * mostRowBytes;
constexpr int64_t configurationBytes = 64;

/// The state lies in the frame of the function, so each thread has its own.
class EmulatedTiles {
public:
  explicit EmulatedTiles(Code &code) : code(code) {
    if (llvm::Value *earlier = code.function()->getValueSymbolTable()->lookup("tiles")) {
      state = code.val(earlier);
      return;
    }
    state = code.stackArray(code.getInt8Ty(), configurationBytes + tileCount * tileBytes);
    auto *memory = cast<llvm::Instruction>(static_cast<llvm::Value *>(state));
    memory->setName("tiles");
    llvm::IRBuilderBase::InsertPointGuard place(code);
    code.SetInsertPoint(memory->getParent(), std::next(memory->getIterator()));
    release();
  }

  void configure(Val fields) {
    copyBytes(fields, state, code.word(configurationBytes));
    require(isEqual(byteAt(state, code.word(0)), 1));
    // The first row to load, the reserved bytes, and the shapes of tiles that do not exist.
    for (auto [begin, end] : {std::pair{1, 16}, {32, 48}, {56, 64}})
      code.loop(code.word(begin), code.word(end), 1,
                [&](Val offset) { require(isEqual(byteAt(state, offset), 0)); });
    code.loop(code.word(0), code.word(tileCount), 1, [&](Val tile) {
      require((rowsOf(tile) <= mostRows) & (bytesOf(tile) <= mostRowBytes) &
              isEqual(rowsOf(tile) > 0, bytesOf(tile) > 0));
      clearRows(tile);
    });
  }

  void release() { code.store(code.val(code.getInt8(0)), state); }

  void clear(Val tile) {
    requireUsable(tile);
    clearRows(tile);
  }

  void move(Val tile, Val memory, Val stride, bool isLoad) {
    requireUsable(tile);
    code.loop(code.word(0), rowsOf(tile), 1, [&](Val row) {
      Val outside = code.at(memory, code.getInt8Ty(), row * stride), inside = rowOf(tile, row);
      copyBytes(isLoad ? outside : inside, isLoad ? inside : outside, bytesOf(tile));
    });
  }

  void multiplyAdd(ArrayRef<Val> tiles, bool isLeftSigned, bool isRightSigned) {
    Val sums = tiles[0], left = tiles[1], right = tiles[2];
    for (Val tile : tiles)
      requireUsable(tile);
    require(~isEqual(sums, left) & ~isEqual(sums, right) & ~isEqual(left, right));
    require(isEqual(rowsOf(sums), rowsOf(left)) & isEqual(bytesOf(sums), bytesOf(right)) &
            isEqual(bytesOf(left), rowsOf(right) * 4));
    code.loop(code.word(0), rowsOf(sums), 1, [&](Val row) {
      code.loop(code.word(0), bytesOf(sums), 4, [&](Val column) {
        Val place = code.at(rowOf(sums, row), code.getInt8Ty(), column);
        auto addProduct = [&](Val k, ArrayRef<Val> sum) {
          Val product = byteAt(rowOf(left, row), k, isLeftSigned) *
                        byteAt(rowOf(right, k >> 2), column + (k & 3), isRightSigned);
          return Vals{sum[0] + code.val(code.CreateTrunc(product, code.getInt32Ty()))};
        };
        code.store(code.loop(code.word(0), bytesOf(left), 1, code.load(code.getInt32Ty(), place),
                             addProduct)[0],
                   place);
      });
    });
  }

private:
  Val byteAt(Val memory, Val offset, bool isSigned = false) {
    Val byte = code.load(code.getInt8Ty(), code.at(memory, code.getInt8Ty(), offset));
    return code.val(code.CreateIntCast(byte, code.getInt64Ty(), isSigned));
  }
  Val rowsOf(Val tile) { return byteAt(state, tile + 48); }
  Val bytesOf(Val tile) {
    return byteAt(state, tile * 2 + 16) + byteAt(state, tile * 2 + 17) * 256;
  }
  Val rowOf(Val tile, Val row) {
    return code.at(state, code.getInt8Ty(),
                   tile * tileBytes + row * mostRowBytes + configurationBytes);
  }

  void copyBytes(Val from, Val to, Val count) {
    code.loop(code.word(0), count, 1, [&](Val offset) {
      code.store(code.load(code.getInt8Ty(), code.at(from, code.getInt8Ty(), offset)),
                 code.at(to, code.getInt8Ty(), offset));
    });
  }

  void clearRows(Val tile) {
    code.loop(code.word(0), code.word(mostRows), 1, [&](Val row) {
      code.store(code.zeros(mostRowBytes / sizeof(float)), rowOf(tile, row));
    });
  }

  void require(Val condition) {
    code.when(~condition, [&] { code.CreateIntrinsic(Intrinsic::trap, {}); });
  }

  void requireUsable(Val tile) {
    require(isEqual(byteAt(state, code.word(0)), 1) & (tile < tileCount) & (rowsOf(tile) > 0) &
            isEqual(bytesOf(tile) & 3, 0));
  }

  Code &code;
  Val state;
};

} // namespace

bool hasTiles(const Target &target) { return target.level == Target::Level::X86V3; }

void emitTileInstruction(Code &code, Intrinsic::ID id, ArrayRef<llvm::Value *> operands) {
  Vals given;
  for (llvm::Value *operand : operands)
    given.push_back(code.val(
        operand->getType()->isPointerTy() ? operand : code.CreateZExt(operand, code.getInt64Ty())));
  EmulatedTiles tiles(code);
  switch (id) {
  case Intrinsic::x86_ldtilecfg:
    return tiles.configure(given[0]);
  case Intrinsic::x86_tilerelease:
    return tiles.release();
  case Intrinsic::x86_tilezero:
    return tiles.clear(given[0]);
  case Intrinsic::x86_tileloadd64:
  case Intrinsic::x86_tilestored64:
    return tiles.move(given[0], given[1], given[2], id == Intrinsic::x86_tileloadd64);
  case Intrinsic::x86_tdpbuud:
    return tiles.multiplyAdd(given, false, false);
  case Intrinsic::x86_tdpbusd:
    return tiles.multiplyAdd(given, false, true);
  case Intrinsic::x86_tdpbsud:
    return tiles.multiplyAdd(given, true, false);
  case Intrinsic::x86_tdpbssd:
    return tiles.multiplyAdd(given, true, true);
  default:
    fail<InternalError>("{0} is not emulated", Intrinsic::getBaseName(id));
  }
}

} // namespace tenon::cpu
