#include "formats/ExternalFiles.h"

#include "support/Error.h"
#include "support/InputFiles.h"
#include "tenon/ExternalData.h"

#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/SHA1.h"

#include <filesystem>

namespace tenon {

namespace fs = std::filesystem;

ExternalFiles::ExternalFiles(StringRef modelPath, StringRef dataDirectory)
    : modelPath(modelPath), directory(dataDirectory) {
  // A model in memory, or in a pipe, has no folder.
  std::error_code error;
  if (directory.empty() && fs::is_regular_file(fs::canonical(this->modelPath, error), error))
    directory =
        fs::path(this->modelPath).has_parent_path() ? fs::path(this->modelPath).parent_path() : ".";
}

const MappedFile &ExternalFiles::open(StringRef location) {
  if (auto known = files.find(location); known != files.end())
    return known->second;
  std::error_code error;
  if (directory.starts_with("/proc/self/fd/") && fs::is_regular_file(directory, error))
    return files.try_emplace(location, MappedFile::open(directory)).first->second;

  try {
    std::string real = external_data::resolve(modelPath, directory, location.str());
    noteInput(real, "the model's weights");
    return files.try_emplace(location, MappedFile::open(real)).first->second;
  } catch (const external_data::Refusal &refusal) {
    fail("{0}", refusal.what());
  } catch (const Error &reason) {
    fail("its external data file '{0}': {1}", location, reason.what());
  }
}

void ExternalFiles::verify(StringRef location, StringRef part, StringRef checksum) {
  auto digestOf = [](StringRef bytes) {
    return llvm::toHex(llvm::SHA1::hash(llvm::arrayRefFromStringRef(bytes)));
  };
  std::string &digest = digests[location];
  if (digest.empty())
    digest = digestOf(open(location).bytes);
  check(checksum.equals_insensitive(digest) || checksum.equals_insensitive(digestOf(part)),
        "its external data file '{0}' is damaged or belongs to another model: its checksum is not "
        "the one that the model gives",
        location);
}

} // namespace tenon
