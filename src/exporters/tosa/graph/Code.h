/// A builder of TOSA's ops. The dialect is not loaded, so they print in generic form, which is the
/// only one that MLIR's releases agree on.

#pragma once

#include "dim/Facts.h"
#include "exporters/Types.h"

#include "mlir/IR/Builders.h"

#include <map>

namespace tenon::tosa {

class Code;

/// A tensor of the TOSA graph.
struct Wire {
  Code *code = nullptr;
  mlir::Value value;
  Dims shape;
  /// A float, bool or a signed integer. See `storageOf`.
  DType dtype = DType::F32;
  /// Bounds on the integers that the elements stand for.
  Interval range;

  explicit operator bool() const { return bool(value); }
  int64_t rank() const { return std::ssize(shape); }
};

using Wires = SmallVector<Wire, 3>;
using Attributes = ArrayRef<mlir::NamedAttribute>;

/// The limits of TOSA's level 8K.
inline constexpr int64_t largestLevelRank = 6, longestList = 64, largestKernel = 8192;

/// The dtype that holds the bits of `dtype`. A 64-bit integer may be held in an i32 instead, if its
/// range fits one.
DType storageOf(DType dtype);
bool fitsWord(Interval range);
int64_t countDynamic(ArrayRef<Dim> shape);

class Code {
public:
  /// Writes at the end of the first block of a function.
  Code(mlir::Block &entry, exporters::Types &types, const Facts &facts, Reporter &reporter);

  mlir::OpBuilder builder;
  exporters::Types &types;
  const Facts &facts;
  /// New ops get this location, and messages quote it.
  mlir::Location location;

  //===--- Code.cpp ---===//

  Wire wireOf(mlir::Value value, ArrayRef<Dim> shape, DType dtype);
  /// The op `tosa.NAME`. An earlier one that is the same is used again.
  Wire op(StringRef name, mlir::ValueRange operands, ArrayRef<Dim> shape, DType dtype,
          Attributes attributes = {});
  mlir::Value shape(ArrayRef<int64_t> values);
  mlir::NamedAttribute numbers(StringRef name, ArrayRef<int64_t> values);
  mlir::NamedAttribute keyword(StringRef name, StringRef kind, StringRef value);

  /// With a `name`, a large array is a resource. `array` is demoted.
  Wire constant(const Array &array, StringRef name = "");
  Wire filled(ArrayRef<Dim> shape, const Array &scalar);
  Wire filled(ArrayRef<Dim> shape, double value, DType dtype);
  /// The elements of a constant that is not a resource. If they are all the same, there is one.
  const Array *elementsOf(const Wire &x) const;
  std::optional<double> uniformValue(const Wire &x) const;

  /// New ops go into a new block of `region`, while `fill` runs.
  void within(mlir::Region &region, function_ref<void(mlir::Block &)> fill);
  /// Ends the function, and gives it the types of `results`.
  void finish(ArrayRef<Wire> results);

  [[noreturn]] void refuse(StringRef reason) const;
  /// Warns, once, that the operand of this node is repeated `count` times.
  void noteRepeats(Dim count);

  //===--- Sizes.cpp. TOSA 1.0 has no op that reads a size or takes one at run time. ---===//

  /// Notes where the dynamic dims of an argument can be found.
  void defineSizes(const Wire &argument);
  /// Notes that a tensor has `count` elements, so that its factors are known to fit an i32.
  void noteCount(Dim count) { counts.insert(count); }
  void define(Dim symbol, const Wire &scalar) { symbols[symbol] = scalar; }
  /// Lower for a dim that is likely to be smaller, such as a batch.
  size_t bulkOf(Dim dim) const;
  /// A vector of `count` false values.
  Wire blank(Dim count);
  /// A vector of i32.
  Wire iota(Dim count);
  /// A scalar that stands for an i64.
  Wire valueOf(Dim dim);

private:
  Wire blankOfAtom(Dim atom);
  Wire valueOfAtom(Dim atom);
  mlir::Value make(StringRef name, mlir::ValueRange operands, mlir::Type type,
                   Attributes attributes);

  struct Axis {
    Wire tensor;
    int64_t axis;
  };

  Reporter &reporter;
  bool hasNotedRepeats = false;
  /// The ops of each open block, by their name, type, attributes and operands.
  std::vector<std::map<std::vector<const void *>, mlir::Value>> scopes;
  DenseMap<mlir::Attribute, Array> arrays;
  std::map<std::pair<std::string, DType>, mlir::TypedAttr> resources;
  SmallVector<Axis, 0> inputAxes;
  DenseSet<Dim> counts;
  DenseMap<Dim, Wire> symbols;
};

} // namespace tenon::tosa
