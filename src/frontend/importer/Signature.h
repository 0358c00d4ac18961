#pragma once

#include "core/builder/Builder.h"
#include "frontend/Import.h"
#include "frontend/ops/Value.h"

namespace tenon {

std::string nameOfInput(mlir::func::FuncOp function, unsigned position);

/// The inputs of a source function, as its file and the user's options describe them.
class Signature {
public:
  Signature(mlir::func::FuncOp function, const ImportOptions &options);

  ArrayRef<Input> inputs() const { return ports; }
  /// Requires what the user stated, and returns the source function's arguments.
  Values enter(Builder &builder) const;

private:
  struct Statement {
    Condition condition;
    /// The option that made it.
    std::string origin;
  };

  void addInput(mlir::func::FuncOp function, unsigned position);
  void applyShapes(ArrayRef<std::string> options);
  void applyShape(size_t position, ArrayRef<std::optional<Dim>> dims, const std::string &origin,
                  Substitution &renamed);
  void checkNames(const Statement &statement) const;

  std::vector<Input> ports;
  /// For each port, whether neither the file nor the user has given its rank.
  std::vector<bool> lacksRank;
  std::vector<Statement> statements;
};

} // namespace tenon
