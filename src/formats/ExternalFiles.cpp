#include "formats/ExternalFiles.h"

#include "support/Error.h"
#include "support/OutputFile.h"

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
  if (directory.empty())
    directory = fs::path(this->modelPath).parent_path();
  if (directory.empty())
    directory = ".";
}

const MappedFile &ExternalFiles::open(StringRef location) {
  if (auto known = files.find(location); known != files.end())
    return known->second;
  check(!location.empty() && !location.contains('\0'), "its external data has no valid location");
  fs::path relative = fs::path(location.str()).lexically_normal();
  check(relative.is_relative() && *relative.begin() != "..",
        "its external data '{0}' is outside the model's folder, and is not read", location);

  std::error_code error;
  fs::path real = fs::canonical(directory / relative, error);
  check(!error && fs::is_regular_file(real, error),
        "its external data file '{0}' is missing from '{1}'; keep it beside the model", location,
        directory);
  fs::path folder = fs::canonical(directory, error);
  check(isInside(real, folder) || isBlobOf(real, folder) ||
            real.parent_path() == fs::canonical(modelPath, error).parent_path(),
        "its external data '{0}' is a link that leads outside the model's folder, and is not read",
        location);
  OutputFile::protect(real.native());
  try {
    return files.try_emplace(location, MappedFile::open(real.string())).first->second;
  } catch (const Error &reason) {
    fail("its external data file '{0}': {1}", location, reason.what());
  }
}

} // namespace tenon
