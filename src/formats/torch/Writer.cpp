/// Common ops get their usual formats, and the rest MLIR's generic one, which any op may have.

#include "formats/torch/Writer.h"

#include "formats/ElementType.h"
#include "formats/Values.h"
#include "support/Error.h"
#include "support/OutputFile.h"

#include "mlir/AsmParser/AsmParser.h"
#include "llvm/ADT/MapVector.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/ADT/StringSet.h"

namespace tenon::torch {
namespace {

using mlir::func::FuncOp;

/// Larger constants go after the module, where they are out of a reader's way.
constexpr int64_t mostInlineElements = 16;
/// A resource's data starts with its alignment, here 64.
constexpr llvm::StringLiteral alignmentDigits = "40000000";

template <typename Range> std::string joined(const Range &range) {
  return StringRef(bracketed(range)).drop_front().drop_back().str();
}

/// Whether it says nothing, or only what a reader has noted about the text that it read.
bool isSpare(mlir::NamedAttribute attribute) {
  auto isUnnamed = [](mlir::Attribute dim) {
    return dim == mlir::StringAttr::get(dim.getContext());
  };
  if (auto dims = dyn_cast<mlir::ArrayAttr>(attribute.getValue());
      dims && attribute.getName() == dimNamesAttribute)
    return llvm::all_of(dims, isUnnamed);
  return llvm::is_contained(
      {resultNamesAttribute, operatorNameAttribute, weightsAttribute, weightNameAttribute},
      attribute.getName().getValue());
}

class Writer {
public:
  explicit Writer(const Source &source) : source(source) {}

  void write(StringRef path) {
    mlir::ModuleOp module = *source.module;
    std::string attributes = dictionary(module);
    out << "module" << (attributes.empty() ? "" : " attributes") << attributes << " {\n";
    for (mlir::Operation &op : *module.getBody())
      writeOp(&op, 1);
    out << "}\n";

    OutputFile file(path);
    file.write(text);
    if (!resources.empty())
      writeResources(file);
    file.finish();
  }

private:
  void writeResources(OutputFile &file) {
    StringRef before = "\n{-#\n  dialect_resources: {\n    builtin: {\n";
    for (const auto &[weight, name] : resources) {
      const Array &array = source.weights[weight.getPosition()];
      file.write(tenon::format("{0}      {1}: \"0x{2}", before, name, alignmentDigits));
      file.write(llvm::toHex(StringRef(array.data(), array.bytes())));
      before = "\",\n";
    }
    file.write("\"\n    }\n  }\n#-}\n");
  }

  /// The file's own name where it had one, so that the two can be read side by side.
  std::string define(mlir::Value value) {
    auto result = dyn_cast<mlir::OpResult>(value);
    std::string name = result ? nameOfResult(result).str() : "";
    while (!name.starts_with("%") || StringRef(name).contains('#') || !taken.insert(name).second)
      name = tenon::format(result ? "%v{0}" : "%arg{0}", unnamed++);
    return names[value] = name;
  }

  std::string list(mlir::ValueRange values) const {
    return joined(llvm::map_range(values, [&](mlir::Value value) { return names.lookup(value); }));
  }

  std::string spell(mlir::Attribute attribute) {
    auto weight = dyn_cast<WeightAttr>(attribute);
    if (!weight)
      return tenon::format("{0}", attribute);
    const Declaration &declared = weight.getTensorType().getDeclaration();
    Array array = arrayOf(weight, source.weights);
    auto type = mlir::RankedTensorType::get(
        array.shape(), mlir::parseType(nameOfElement(declared.element), attribute.getContext()));
    if (array.count() > mostInlineElements) {
      std::string name = tenon::format("weight{0}", resources.size());
      return tenon::format("dense_resource<{0}> : {1}",
                           resources.try_emplace(weight, name).first->second, type);
    }
    ArrayRef<char> bytes(array.data(), array.bytes());
    return spell(array.dtype() == DType::Bool
                     ? mlir::DenseElementsAttr::get(type, ArrayRef(SmallVector<bool>(bytes)))
                     : mlir::DenseElementsAttr::getFromRawBuffer(type, bytes));
  }

  /// With a space in front, or empty.
  std::string dictionary(ArrayRef<mlir::NamedAttribute> attributes,
                         ArrayRef<StringRef> except = {}) {
    SmallVector<std::string> entries;
    for (mlir::NamedAttribute attribute : attributes) {
      StringRef name = attribute.getName();
      bool isPlain =
          llvm::all_of(name, [](char c) { return llvm::isAlnum(c) || c == '.' || c == '_'; });
      if (!isSpare(attribute) && !llvm::is_contained(except, name))
        entries.push_back((isPlain ? name.str() : spell(attribute.getName())) + " = " +
                          spell(attribute.getValue()));
    }
    return entries.empty() ? "" : " {" + joined(entries) + "}";
  }

  /// The dialect has no place for the names of a result's dims.
  std::string dictionary(mlir::Operation *op, SmallVector<StringRef> except = {}) {
    except.push_back(dimNamesAttribute);
    return dictionary(op->getAttrDictionary().getValue(), except);
  }

  void writeBody(mlir::Block &block, unsigned depth) {
    for (mlir::Operation &op : block)
      writeOp(&op, depth + 1);
    out.indent(2 * depth) << '}';
  }

  void writeRegions(mlir::Operation *op, unsigned depth) {
    llvm::interleaveComma(op->getRegions(), out, [&](mlir::Region &region) {
      out << "{\n";
      auto arguments = llvm::map_to_vector(region.getArguments(), [&](mlir::Value argument) {
        return tenon::format("{0}: {1}", define(argument), argument.getType());
      });
      if (!arguments.empty())
        out.indent(2 * depth) << "^bb0(" << joined(arguments) << "):\n";
      writeBody(region.front(), depth);
    });
  }

  void writeFunction(FuncOp function, unsigned depth) {
    taken.clear();
    unnamed = 0;
    SmallVector<std::string> arguments, results;
    for (auto [position, type] : llvm::enumerate(function.getArgumentTypes())) {
      auto attributes = mlir::function_interface_impl::getArgAttrs(function, position);
      std::string name = function.isExternal() ? "" : define(function.getArgument(position)) + ": ";
      arguments.push_back(tenon::format("{0}{1}{2}", name, type, dictionary(attributes)));
    }
    for (auto [position, type] : llvm::enumerate(function.getResultTypes()))
      results.push_back(tenon::format(
          "{0}{1}", type,
          dictionary(mlir::function_interface_impl::getResultAttrs(function, position))));
    std::string rest = dictionary(
        function, {"sym_name", "sym_visibility", "function_type", "arg_attrs", "res_attrs"});
    out << tenon::format("func.func {0}{1}({2}) -> ({3}){4}{5}",
                         function.isPublic() ? "" : "private ", mlir::SymbolRefAttr::get(function),
                         joined(arguments), joined(results), rest.empty() ? "" : " attributes",
                         rest);
    if (!function.isExternal()) {
      out << " {\n";
      writeBody(function.front(), depth);
    }
  }

  void writeOp(mlir::Operation *op, unsigned depth) {
    out.indent(2 * depth);
    if (op->getNumResults() > 0)
      out << joined(llvm::map_to_vector(op->getResults(), [&](mlir::Value x) { return define(x); }))
          << " = ";
    if (auto function = dyn_cast<FuncOp>(op))
      writeFunction(function, depth);
    else if (op->getName().getStringRef() == operatorOp || op->hasAttr(operatorNameAttribute))
      writeOperator(op, depth);
    else if (std::optional<std::string> usual = usualFormat(op))
      out << op->getName() << StringRef(*usual).rtrim();
    else
      writeGeneric(op, depth);
    // The place in the user's file, which the reader has put a title on.
    if (auto title = dyn_cast<mlir::NameLoc>(op->getLoc());
        title && op->getNumOperands() > 0 && op != &op->getBlock()->back())
      out << ' ' << title.getChildLoc();
    out << '\n';
  }

  std::string signatureOf(mlir::Operation *op) const {
    return tenon::format(" : {0}", mlir::FunctionType::get(op->getContext(), op->getOperandTypes(),
                                                           op->getResultTypes()));
  }

  void writeOperator(mlir::Operation *op, unsigned depth) {
    mlir::Attribute name = op->getAttr(operatorNameAttribute);
    out << operatorOp << ' ' << (name ? name : op->getAttr("name")) << '('
        << list(op->getOperands()) << ')' << dictionary(op, {"name"}) << signatureOf(op)
        << (op->getNumRegions() ? " " : "");
    writeRegions(op, depth);
  }

  void writeGeneric(mlir::Operation *op, unsigned depth) {
    out << '"' << op->getName() << "\"(" << list(op->getOperands()) << ')';
    if (op->getNumRegions() > 0) {
      out << " (";
      writeRegions(op, depth);
      out << ')';
    }
    out << dictionary(op) << signatureOf(op);
  }

  /// What follows the op's name.
  std::optional<std::string> usualFormat(mlir::Operation *op) {
    StringRef name = op->getName().stripDialect();
    mlir::Attribute value = op->getAttr("value");
    std::string operands = list(op->getOperands());
    std::string from = joined(op->getOperandTypes());
    std::string to = joined(op->getResultTypes());
    if (name.ends_with("tensor.literal") && value)
      return tenon::format("({0}) : {1}", spell(value), to);
    if (name.starts_with("constant.") && name != "constant.number") {
      std::string bare;
      llvm::raw_string_ostream stream(bare);
      if (value)
        value.print(stream << ' ', /*elideType=*/true);
      return bare;
    }
    if (op->getNumRegions() > 0 || !dictionary(op).empty())
      return std::nullopt;
    if (name == "return" || name == "operator_terminator")
      return operands.empty() ? "" : tenon::format(" {0} : {1}", operands, from);
    if (name == "prim.ListConstruct")
      return " " + operands + signatureOf(op);
    bool hasDefault = (name.starts_with("aten.") && name != "aten.format") ||
                      name.starts_with("prims.") || name == "prim.ListUnpack";
    if (!hasDefault || from.empty() || to.empty())
      return std::nullopt;
    return tenon::format(" {0} : {1} -> {2}", operands, from, to);
  }

  const Source &source;
  std::string text;
  llvm::raw_string_ostream out{text};
  DenseMap<mlir::Value, std::string> names;
  llvm::StringSet<> taken;
  int64_t unnamed = 0;
  llvm::MapVector<WeightAttr, std::string> resources;
};

} // namespace

void writeModule(const Source &source, StringRef path) { Writer(source).write(path); }

} // namespace tenon::torch
