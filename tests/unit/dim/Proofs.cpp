// What the compiler counts on being proved.

#include "Printers.h"

namespace tenon::test {
namespace {

class Proofs : public testing::Test {
protected:
  Dim input(StringRef name) {
    Dim symbol = Dim::symbol(name);
    facts.declareInput(symbol);
    return symbol;
  }
  Dim index(StringRef name, Dim extent) {
    Dim symbol = Dim::symbol(name);
    facts.declareIndex(symbol, extent);
    return symbol;
  }
  Dim simplify(Dim dim) const { return facts.simplify(dim); }

  Facts facts;
  Dim batch = input("batch"), seq = input("seq"), past = input("past"), total = input("total");
};

TEST_F(Proofs, ASizeMayBeZeroOrOne) {
  EXPECT_EQ(facts.prove(ge(seq, 0)), Proof::Yes);
  EXPECT_EQ(facts.prove(lt(seq, 0)), Proof::No);
  EXPECT_EQ(facts.prove(ne(seq, 0)), Proof::Unknown);
  EXPECT_EQ(facts.prove(ne(seq, 1)), Proof::Unknown);
}

TEST_F(Proofs, PaddingToAMultipleIsDivisible) {
  Dim padded = seq + mod(-seq, 4);
  EXPECT_TRUE(facts.proves(eq(mod(padded, 4), 0)));
  EXPECT_TRUE(facts.proves(le(seq, padded)));
  EXPECT_TRUE(facts.proves(lt(padded, seq + 4)));
}

TEST_F(Proofs, PaddingByTheRemainderOfTheRemainderIsDivisible) {
  EXPECT_TRUE(facts.proves(eq(mod(seq + mod(7 - mod(seq, 7), 7), 7), 0)));
}

TEST_F(Proofs, FiveHalvingsAreOneDivision) {
  Dim size = seq;
  for (int layer = 0; layer < 5; ++layer)
    size = floorDiv(size + 2 - 3, 2) + 1;
  EXPECT_EQ(size, floorDiv(seq + 31, 32));
}

TEST_F(Proofs, BroadcastsStayFlatFromLayerToLayer) {
  Dim once = broadcast(broadcast(batch, seq), past), size = batch;
  for (int layer = 0; layer < 30; ++layer)
    size = broadcast(broadcast(past, size), broadcast(seq, size));
  EXPECT_EQ(size, once);
  EXPECT_EQ(size.operands().size(), 3u);
}

TEST_F(Proofs, ZeroBroadcastAgainstOneIsZero) {
  EXPECT_EQ(substitute(broadcast(batch, seq), {{batch, 0}, {seq, 1}}), Dim(0));
}

TEST_F(Proofs, EachOperandBroadcastsToTheResult) {
  facts.assume(broadcastable(batch, seq));
  EXPECT_TRUE(facts.proves(broadcastable(seq, batch)));
  EXPECT_TRUE(facts.proves(broadcastsTo(seq, broadcast(batch, seq))));
  EXPECT_TRUE(facts.proves(broadcastable(broadcast(batch, seq), batch)));
  EXPECT_EQ(facts.prove(eq(batch, seq)), Proof::Unknown);
}

TEST_F(Proofs, ASizeThatCannotBeOneIsTheBroadcast) {
  facts.assume(ge(seq, 2));
  EXPECT_EQ(simplify(broadcast(batch, seq)), seq);
}

TEST_F(Proofs, ClampsGoAwayUnderRanges) {
  EXPECT_EQ(simplify(clamp(past, 0, past + seq)), past);
  EXPECT_EQ(simplify(clamp(seq, 0, 512)), min(seq, 512));
  facts.assume(le(past + seq, 512));
  EXPECT_EQ(simplify(clamp(seq, 0, 512)), seq);
  EXPECT_EQ(simplify(max(clamp(past + seq, 0, 512) - clamp(past, 0, 512), 0)), seq);
}

TEST_F(Proofs, AnEqualityReplacesASymbol) {
  facts.assume(eq(total, past + seq));
  EXPECT_EQ(simplify(total - past), seq);
  EXPECT_EQ(simplify(total), past + seq);
}

TEST_F(Proofs, AnEqualityReplacesTheLaterSymbol) {
  Dim count = Dim::symbol("count");
  facts.declareSize(count);
  facts.assume(eq(seq, count));
  EXPECT_EQ(simplify(count), seq);
}

TEST_F(Proofs, EqualSizesShareTheirBounds) {
  facts.assume(le(seq, 512));
  facts.assume(ge(total, 1));
  facts.assume(eq(seq, total));
  EXPECT_TRUE(facts.proves(le(total, 512)));
  EXPECT_TRUE(facts.proves(ge(seq, 1)));
}

TEST_F(Proofs, AnExactDivisionCancels) {
  facts.assume(eq(mod(seq, 4), 0));
  EXPECT_TRUE(facts.proves(eq(floorDiv(seq, 4) * 4 * batch, seq * batch)));
}

TEST_F(Proofs, AProductDividesByItsFactors) {
  EXPECT_EQ(floorDiv(batch * (past + seq) * 768, (past + seq) * 64), 12 * batch);
}

TEST_F(Proofs, AScopeKeepsItsFacts) {
  Facts branch = facts;
  branch.assume(eq(seq, 1));
  EXPECT_EQ(branch.simplify(past + seq), past + 1);
  EXPECT_EQ(facts.prove(eq(seq, 1)), Proof::Unknown);
}

TEST_F(Proofs, TheValueOfAnIndicatorTellsItsCondition) {
  Facts otherwise = facts;
  facts.assume(ge(min(le(seq, 4).indicator(), eq(batch, 1).indicator()), 1));
  EXPECT_TRUE(facts.proves(le(seq, 4)));
  EXPECT_EQ(simplify(batch), Dim(1));
  otherwise.assume(le(lt(past, seq).indicator(), 0));
  EXPECT_TRUE(otherwise.proves(ge(past, seq)));
}

TEST_F(Proofs, ConstantReshapeIndicesCompose) {
  Dim head = index("head", 12), lane = index("lane", 64);
  EXPECT_EQ(simplify(floorDiv(head * 64 + lane, 64)), head);
  EXPECT_EQ(simplify(mod(head * 64 + lane, 64)), lane);
}

TEST_F(Proofs, SymbolicReshapeIndicesCompose) {
  Dim i = index("i", batch), j = index("j", seq), k = index("k", 768);
  Dim flat = (i * seq + j) * 768 + k;
  EXPECT_EQ(simplify(floorDiv(flat, seq * 768)), i);
  EXPECT_EQ(simplify(mod(floorDiv(flat, 768), seq)), j);
  EXPECT_EQ(simplify(mod(flat, 768)), k);
  EXPECT_TRUE(facts.proves(lt(flat, batch * seq * 768)));
}

TEST_F(Proofs, SplittingAnIndexAndJoiningItGivesItBack) {
  Dim row = index("row", batch * seq);
  EXPECT_EQ(floorDiv(row, seq) * seq + mod(row, seq), row);
}

TEST_F(Proofs, ARemainderLiesBelowItsDivisor) {
  Dim i = index("i", seq);
  EXPECT_TRUE(facts.proves(ge(mod(i, 16), 0)));
  EXPECT_TRUE(facts.proves(lt(mod(i, 16), 16)));
  EXPECT_TRUE(facts.proves(lt(floorDiv(i, 16), ceilDiv(seq, 16))));
}

TEST_F(Proofs, AWindowWithoutPaddingStaysInside) {
  Dim position = index("position", floorDiv(seq - 3, 2) + 1), tap = index("tap", 3);
  EXPECT_TRUE(facts.proves(lt(position * 2 + tap, seq)));
  EXPECT_EQ(facts.prove(lt(position * 2 + tap + 1, seq)), Proof::Unknown);
}

} // namespace
} // namespace tenon::test
