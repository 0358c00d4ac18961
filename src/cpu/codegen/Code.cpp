#include "cpu/codegen/Code.h"

#include "llvm/Analysis/VectorUtils.h"
#include "llvm/IR/InlineAsm.h"
#include "llvm/IR/MDBuilder.h"
#include "llvm/IR/Module.h"
#include "llvm/IR/ValueSymbolTable.h"

namespace tenon::cpu {
namespace {

unsigned mostLanes(ArrayRef<Val> values) {
  return llvm::max_element(values, [](Val a, Val b) { return a.lanes() < b.lanes(); })->lanes();
}

} // namespace

llvm::Align alignmentOf(llvm::Type *type) {
  return llvm::Align(type->isPtrOrPtrVectorTy() ? 8 : type->getScalarSizeInBits() / 8);
}

unsigned Val::lanes() const {
  return isVector() ? cast<llvm::FixedVectorType>(type())->getNumElements() : 1;
}

Val Val::like(double number) const { return owner->val(llvm::ConstantFP::get(type(), number)); }

Val Val::likeInteger(int64_t number) const {
  llvm::APInt bits = llvm::APInt(64, number).trunc(type()->getScalarSizeInBits());
  return owner->val(llvm::ConstantInt::get(type(), bits));
}

Val Val::spread(unsigned count) const {
  return isVector() || count == 1 ? *this : owner->val(owner->CreateVectorSplat(count, value));
}

Val Val::bitcast(llvm::Type *element) const {
  return owner->val(owner->CreateBitCast(value, typeWith(element)));
}

Val arithmetic(llvm::Instruction::BinaryOps integer, llvm::Instruction::BinaryOps real, Val a,
               Val b) {
  unsigned lanes = mostLanes({a, b});
  a = a.spread(lanes);
  return a.code().val(a.code().CreateBinOp(a.isFloat() ? real : integer, a, b.spread(lanes)));
}

Val compare(llvm::CmpInst::Predicate integer, llvm::CmpInst::Predicate real, Val a, Val b) {
  unsigned lanes = mostLanes({a, b});
  a = a.spread(lanes);
  return a.code().val(a.code().CreateCmp(a.isFloat() ? real : integer, a, b.spread(lanes)));
}

Val intrinsic(llvm::Intrinsic::ID id, ArrayRef<Val> operands) {
  Code &code = operands.front().code();
  auto values = llvm::map_to_vector(
      operands, [&](Val operand) -> llvm::Value * { return operand.spread(mostLanes(operands)); });
  return code.val(code.CreateIntrinsic(id, values.front()->getType(), values));
}

Val select(Val condition, Val a, Val b) {
  unsigned lanes = mostLanes({condition, a, b});
  a = a.spread(lanes);
  return a.code().val(a.code().CreateSelect(condition, a, b.spread(lanes)));
}

Val any(Val mask) {
  return mask.isVector() ? mask.code().val(mask.code().CreateOrReduce(mask)) : mask;
}

Val sumLanes(Val floats) {
  Code &code = floats.code();
  llvm::CallInst *sum =
      code.CreateFAddReduce(llvm::ConstantFP::getNegativeZero(code.getFloatTy()), floats);
  sum->setHasAllowReassoc(true);
  return code.val(sum);
}

/// Takes `width` lanes from `a` and `b` in turn, from one `half` of each block. A block is 128 bits
/// or more, so that this is one cheap shuffle.
static Val interleave(Val a, Val b, unsigned width, unsigned half) {
  unsigned lanes = a.lanes(), block = std::min(std::max(4U, 2 * width), lanes);
  SmallVector<int> mask;
  for (unsigned lane : llvm::seq(lanes)) {
    unsigned turn = lane % block / width;
    mask.push_back(static_cast<int>(turn % 2 * lanes + lane / block * block + half * block / 2 +
                                    turn / 2 * width + lane % width));
  }
  return a.code().val(a.code().CreateShuffleVector(a, b, mask));
}

Val reduceEach(Vals vectors, function_ref<Val(Val, Val)> combine) {
  Code &code = vectors.front().code();
  unsigned count = vectors.size();
  for (unsigned width = 1; width < count; width *= 2) {
    Vals merged;
    for (size_t first = 0; first < vectors.size(); first += 2) {
      Val a = vectors[first], b = vectors[first + 1];
      merged.push_back(combine(interleave(a, b, width, 0), interleave(a, b, width, 1)));
    }
    vectors = merged;
  }
  Val all = vectors.front();
  for (unsigned lanes = all.lanes() / 2; lanes >= count; lanes /= 2) {
    auto from = [&](unsigned start) {
      return code.val(code.CreateShuffleVector(all, llvm::createSequentialMask(start, lanes, 0)));
    };
    all = combine(from(0), from(lanes));
  }
  return all;
}

Val opaque(Val vector) {
  Code &code = vector.code();
  auto *type = llvm::FunctionType::get(vector.type(), vector.type(), false);
  StringRef constraints = code.target().isX86() ? "=v,0" : "=w,0";
  llvm::CallInst *call = code.CreateCall(
      llvm::InlineAsm::get(type, "", constraints, /*hasSideEffects=*/true), {vector});
  call->setOnlyAccessesInaccessibleMemory();
  return code.val(call);
}

Vals digitsOf(Val position, ArrayRef<Val> extents) {
  Vals digits(extents.size());
  for (size_t axis = extents.size(); axis-- > 0;) {
    Val above = axis == 0 ? position.like(0) : quotient(position, extents[axis]);
    digits[axis] = position - above * extents[axis];
    position = above;
  }
  return digits;
}

Code::Code(llvm::Function *function, const Target &target)
    : IRBuilder(llvm::BasicBlock::Create(function->getContext(), "", function)), machine(target) {}

Val Code::laneNumbers(unsigned lanes) {
  return val(CreateStepVector(llvm::FixedVectorType::get(getInt64Ty(), lanes)));
}

Val Code::stackArray(llvm::Type *element, int64_t count) {
  InsertPointGuard place(*this);
  SetInsertPoint(&function()->getEntryBlock(), function()->getEntryBlock().begin());
  llvm::AllocaInst *memory = CreateAlloca(llvm::ArrayType::get(element, count));
  if (element->isFloatTy() || element->isVectorTy() || count >= 16)
    memory->setAlignment(llvm::Align(64));
  return val(memory);
}

Val Code::stackArrayOf(ArrayRef<Val> words) {
  // Each is for the next call alone. One array for each length keeps a long entry's frame small.
  std::string name = "words" + std::to_string(words.size());
  llvm::Value *earlier = function()->getValueSymbolTable()->lookup(name);
  Val array = earlier ? val(earlier) : stackArray(getInt64Ty(), std::ssize(words));
  static_cast<llvm::Value *>(array)->setName(name);
  for (auto [position, value] : llvm::enumerate(words))
    store(value, atByte(array, 8 * static_cast<int64_t>(position)));
  return array;
}

Val Code::load(llvm::Type *type, Val pointer) {
  // An input may lie at any address.
  return val(CreateAlignedLoad(type, pointer, llvm::Align(1)));
}

std::optional<unsigned> leadingLanesOf(Val mask) {
  auto *known = llvm::dyn_cast<llvm::Constant>(static_cast<llvm::Value *>(mask));
  if (!known)
    return std::nullopt;
  auto lanes = llvm::seq(mask.lanes());
  auto isSet = [&](unsigned lane) { return known->getAggregateElement(lane)->isOneValue(); };
  auto count = static_cast<unsigned>(llvm::count_if(lanes, isSet));
  return count > 0 && llvm::all_of(llvm::seq(count), isSet) ? std::optional(count) : std::nullopt;
}

void Code::store(Val value, Val pointer, Val mask) {
  // For AVX-512, LLVM 22 stores the one lane of a truncated vector at its width before that.
  if (std::optional<unsigned> count =
          mask && !value.isFloat() ? leadingLanesOf(mask) : std::nullopt)
    return store(val(CreateShuffleVector(value, llvm::createSequentialMask(0, *count, 0))),
                 pointer);
  if (mask)
    CreateMaskedStore(value, pointer, alignmentOf(value.type()), mask);
  else
    CreateAlignedStore(value, pointer, alignmentOf(value.type()));
}

void Code::prefetch(Val pointer, int level) {
  CreateIntrinsic(llvm::Intrinsic::prefetch, getPtrTy(),
                  {pointer, getInt32(0), getInt32(4 - level), getInt32(1)});
}

void Code::when(Val condition, function_ref<void()> body) {
  choose(
      condition,
      [&] {
        body();
        return Vals();
      },
      [] { return Vals(); });
}

void Code::exitIf(Val condition, function_ref<void()> leave) {
  llvm::BasicBlock *exit = newBlock();
  llvm::BasicBlock *next = newBlock();
  CreateCondBr(condition, exit, next, llvm::MDBuilder(getContext()).createUnlikelyBranchWeights());
  SetInsertPoint(exit);
  leave();
  SetInsertPoint(next);
}

Vals Code::choose(Val condition, function_ref<Vals()> then, function_ref<Vals()> otherwise) {
  llvm::BasicBlock *blocks[] = {newBlock(), newBlock()};
  llvm::BasicBlock *after = newBlock();
  CreateCondBr(condition, blocks[0], blocks[1]);
  Vals results[2];
  for (int side : {0, 1}) {
    SetInsertPoint(blocks[side]);
    results[side] = side == 0 ? then() : otherwise();
    blocks[side] = GetInsertBlock();
    CreateBr(after);
  }
  after->moveAfter(&function()->back());
  SetInsertPoint(after);
  Vals merged;
  for (auto [a, b] : llvm::zip_equal(results[0], results[1])) {
    llvm::PHINode *phi = CreatePHI(a.type(), 2);
    phi->addIncoming(a, blocks[0]);
    phi->addIncoming(b, blocks[1]);
    merged.push_back(val(phi));
  }
  return merged;
}

Vals Code::repeat(ArrayRef<Val> carried, function_ref<Val(ArrayRef<Val>)> test,
                  function_ref<Vals(ArrayRef<Val>)> body) {
  llvm::BasicBlock *before = GetInsertBlock();
  llvm::BasicBlock *head = newBlock();
  CreateBr(head);
  SetInsertPoint(head);
  SmallVector<llvm::PHINode *> phis;
  Vals current;
  for (Val initial : carried) {
    phis.push_back(CreatePHI(initial.type(), 2));
    phis.back()->addIncoming(initial, before);
    current.push_back(val(phis.back()));
  }

  Val goesOn = test(current);
  llvm::BasicBlock *inside = newBlock();
  llvm::BasicBlock *after = newBlock();
  CreateCondBr(goesOn, inside, after);
  SetInsertPoint(inside);
  Vals next = body(current);
  for (auto [phi, value] : llvm::zip_equal(phis, next))
    phi->addIncoming(value, GetInsertBlock());
  CreateBr(head);
  after->moveAfter(&function()->back());
  SetInsertPoint(after);
  return current;
}

Vals Code::loop(Val begin, Val end, int64_t step, ArrayRef<Val> carried,
                function_ref<Vals(Val, ArrayRef<Val>)> body) {
  Vals all(carried);
  all.push_back(begin);
  all = repeat(
      all, [&](ArrayRef<Val> values) { return values.back() < end; },
      [&](ArrayRef<Val> values) {
        Vals next = body(values.back(), values.drop_back());
        next.push_back(val(CreateNSWAdd(values.back(), getInt64(step))));
        return next;
      });
  all.pop_back();
  return all;
}

void Code::loop(Val begin, Val end, int64_t step, function_ref<void(Val)> body) {
  loop(begin, end, step, {}, [&](Val index, ArrayRef<Val>) {
    body(index);
    return Vals();
  });
}

} // namespace tenon::cpu
