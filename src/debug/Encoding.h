/// Types and arrays in the JSON that the compiler and Python exchange.

#pragma once

#include "formats/Values.h"
#include "support/Error.h"

#include "llvm/Support/JSON.h"

namespace tenon {

namespace json = llvm::json;

/// `{"dtype": "f32", "shape": ["batch", "", 4]}`, with null for what is not known.
json::Value toJSON(const NamedDeclaration &declaration);
bool fromJSON(const json::Value &value, NamedDeclaration &declaration, json::Path path);

/// A type, and the `file` that has the elements.
json::Value storeArray(const Array &array, const std::string &file);
bool fromJSON(const json::Value &value, Array &array, json::Path path);

/// Throws an `InternalError` if the field is missing or of another kind.
template <typename T> T fieldOf(const json::Value &object, llvm::StringLiteral name) {
  T field{};
  json::Path::Root root;
  if (json::ObjectMapper mapper(object, root); !mapper || !mapper.map(name, field))
    fail<InternalError>("a request is malformed: {0}", llvm::toString(root.getError()));
  return field;
}

} // namespace tenon
