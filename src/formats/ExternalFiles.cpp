#include "formats/ExternalFiles.h"

#include "support/Error.h"
#include "support/InputFiles.h"

#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/SHA1.h"

#include <filesystem>

namespace tenon {
namespace {

namespace fs = std::filesystem;

bool isInside(const fs::path &file, const fs::path &folder) {
  return !folder.empty() && std::ranges::mismatch(folder, file).in1 == folder.end();
}

/// In a Hugging Face cache, `KIND--NAME/snapshots/` holds links into `KIND--NAME/blobs/`. Those may
/// be links in turn, into the `blobs/` that all repositories share.
bool isBlobOf(const fs::path &file, fs::path folder) {
  for (; folder.has_relative_path(); folder = folder.parent_path()) {
    fs::path repository = folder.parent_path();
    if (folder.filename() == "snapshots" &&
        StringRef(repository.filename().native()).contains("--"))
      return isInside(file, repository / "blobs") ||
             isInside(file, repository.parent_path() / "blobs");
  }
  return false;
}

} // namespace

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
  check(!location.empty() && !location.contains('\0'), "its external data has no valid location");
  fs::path relative = fs::path(location.str()).lexically_normal();
  check(relative.is_relative() && *relative.begin() != "..",
        "its external data '{0}' is outside the model's folder, and is not read", location);

  check(!directory.empty(),
        "its external data '{0}' is not read, since the model is in memory and has no folder; give "
        "the model's path, or name the folder with data_dir, --data-dir or the session option "
        "session.model_external_initializers_file_folder_path",
        location);

  std::error_code error;
  if (directory.starts_with("/proc/self/fd/") && fs::is_regular_file(directory, error))
    return files.try_emplace(location, MappedFile::open(directory)).first->second;

  fs::path real = fs::canonical(directory / relative, error);
  check(!error && fs::is_regular_file(real, error),
        "its external data file '{0}' is missing from '{1}'; keep it beside the model", location,
        directory);
  fs::path folder = fs::canonical(directory, error);
  check(isInside(real, folder) || isBlobOf(real, folder) ||
            real.parent_path() == fs::canonical(modelPath, error).parent_path(),
        "its external data '{0}' is a link that leads outside the model's folder, and is not read",
        location);
  noteInput(real.native(), "the model's weights");
  try {
    return files.try_emplace(location, MappedFile::open(real.string())).first->second;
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
