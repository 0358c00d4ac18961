#pragma once

#include "core/builder/Builder.h"
#include "formats/Values.h"
#include "frontend/Import.h"
#include "frontend/ops/Value.h"

namespace tenon {

/// Ends the name of the port for a complex tensor, which has the real and imaginary parts on a last
/// axis of size 2.
inline constexpr llvm::StringLiteral complexPart = "#complex";

/// Adds the tensors that stand for the output `value`. A sequence has the ports `name#elements`,
/// `name#counts`, `name#shapes` and `name#ranks`, and an optional has `name#present` too, as inputs
/// do. A tensor whose rank varies has `name#elements` and `name#shape`.
void addOutputPorts(const std::string &name, const Value &value, Tensors &tensors,
                    std::vector<std::string> &names);

/// The inputs of a source function, as its file and the user's options describe them.
class Signature {
public:
  Signature(mlir::func::FuncOp function, const ImportOptions &options);

  ArrayRef<Input> inputs() const { return ports; }
  /// Whether the file fixes the shape of each input, and was not written by running an example.
  bool isFixedByFile() const { return isFixed; }
  /// Requires what the user stated, and returns the source function's arguments.
  Values enter(Builder &builder) const;

private:
  struct Statement {
    Condition condition;
    /// The option that made it.
    std::string origin;
    /// Why it must hold, unless the user has said so.
    std::string reason;
  };

  /// How the ports of an argument make it up.
  struct Layout {
    bool isOptional = false;
    bool isSequence = false;
    /// Of a sequence's items.
    std::optional<int64_t> rank;
  };

  void addPort(Input port, bool hasRank = true);
  void addInput(mlir::func::FuncOp function, unsigned position);
  void applyShapes(ArrayRef<std::string> options);
  void applyShape(size_t position, ArrayRef<std::optional<Dim>> dims, const std::string &origin,
                  Substitution &renamed);
  void checkNames(const Statement &statement) const;

  /// Whether the function may hold the fixed sizes of its inputs as plain numbers.
  bool isTrace;
  bool isFixed = false;
  std::vector<Layout> layouts;
  std::vector<Input> ports;
  /// For each port, whether neither the file nor the user has given its rank.
  std::vector<bool> lacksRank;
  /// The positions of the ports for complex tensors.
  std::vector<size_t> complexPorts;
  std::vector<Statement> statements;
};

} // namespace tenon
