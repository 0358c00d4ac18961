#include "dim/Dim.h"

#include "llvm/ADT/StringExtras.h"

namespace tenon {
namespace {

using Kind = Dim::Kind;

void printSymbol(raw_ostream &stream, StringRef name) {
  auto isWordPart = [](char c) { return llvm::isAlnum(c) || c == '_' || c == '.'; };
  if (!name.empty() && !llvm::isDigit(name[0]) && llvm::all_of(name, isWordPart)) {
    stream << name;
    return;
  }
  stream << '"';
  for (char c : name) {
    auto byte = static_cast<unsigned char>(c);
    if (c == '"' || c == '\\' || byte < ' ')
      stream << '\\' << llvm::hexdigit(byte >> 4) << llvm::hexdigit(byte & 15);
    else
      stream << c;
  }
  stream << '"';
}

/// Prints an operand of `*` or `/`.
void printTight(raw_ostream &stream, Dim dim) {
  bool isLoose = dim.kind() == Kind::FloorDiv || (dim.kind() == Kind::Sum && !dim.constant());
  stream << (isLoose ? "(" : "") << dim << (isLoose ? ")" : "");
}

void printSum(raw_ostream &stream, Dim dim) {
  // Positive terms first: `n - k`, not `-k + n`.
  SmallVector<Term> terms;
  auto isPositive = [](const Term &term) { return term.coefficient > 0; };
  llvm::copy_if(dim.terms(), std::back_inserter(terms), isPositive);
  bool offsetLeads = terms.empty() && dim.offset() > 0;
  llvm::copy_if(dim.terms(), std::back_inserter(terms), std::not_fn(isPositive));
  if (dim.offset() != 0 || terms.empty())
    terms.insert(offsetLeads ? terms.begin() : terms.end(), {dim.offset(), {}});

  for (auto [index, term] : llvm::enumerate(terms)) {
    bool isNegative = term.coefficient < 0;
    stream << (index == 0 ? (isNegative ? "-" : "") : (isNegative ? " - " : " + "));
    uint64_t magnitude = llvm::AbsoluteValue(term.coefficient);
    llvm::ListSeparator times("*");
    if (magnitude != 1 || term.factors.empty())
      stream << times << magnitude;
    for (Dim factor : term.factors)
      printTight(stream << times, factor);
  }
}

} // namespace

raw_ostream &operator<<(raw_ostream &stream, Dim dim) {
  auto printCall = [&](StringRef function) {
    llvm::interleaveComma(dim.operands(), stream << function << '(');
    stream << ')';
  };
  switch (dim.kind()) {
  case Kind::Sum:
    printSum(stream, dim);
    break;
  case Kind::Symbol:
    printSymbol(stream, dim.name());
    break;
  case Kind::FloorDiv:
    printTight(stream, dim.operands()[0]);
    printTight(stream << " / ", dim.operands()[1]);
    break;
  case Kind::Min:
    printCall("min");
    break;
  case Kind::Max:
    printCall("max");
    break;
  case Kind::Broadcast:
    printCall("broadcast");
    break;
  case Kind::Select:
    printCall("select");
    break;
  }
  return stream;
}

std::string Dim::str() const { return format("{0}", *this); }

} // namespace tenon
