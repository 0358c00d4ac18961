// Which files a model may name as its external data. The compiler reads weights by this rule, and
// Python's cache of compiled models finds them by it, without starting the compiler.

#pragma once

#include <algorithm>
#include <filesystem>
#include <stdexcept>
#include <string>

namespace tenon::external_data {

namespace fs = std::filesystem;

/// The message continues a sentence about the tensor.
struct Refusal : std::runtime_error {
  using std::runtime_error::runtime_error;
};

inline bool isInside(const fs::path &file, const fs::path &folder) {
  return !folder.empty() && std::ranges::mismatch(folder, file).in1 == folder.end();
}

/// In a Hugging Face cache, `KIND--NAME/snapshots/` holds links into `KIND--NAME/blobs/`. Those may
/// be links in turn, into the `blobs/` that all repositories share.
inline bool isBlobOf(const fs::path &file, fs::path folder) {
  for (; folder.has_relative_path(); folder = folder.parent_path()) {
    fs::path repository = folder.parent_path();
    if (folder.filename() == "snapshots" &&
        repository.filename().native().find("--") != std::string::npos)
      return isInside(file, repository / "blobs") ||
             isInside(file, repository.parent_path() / "blobs");
  }
  return false;
}

/// The real path of the file that `model` calls `location`, which is relative to `directory`. A
/// link may lead only into `directory`, into its Hugging Face blobs, or beside the model's real
/// file. `directory` is empty for a model that has no folder. Throws `Refusal`.
inline fs::path resolve(const fs::path &model, const fs::path &directory,
                        const std::string &location) {
  if (location.empty() || location.find('\0') != std::string::npos)
    throw Refusal("its external data has no valid location");
  std::string subject = "its external data '" + location + "'";
  fs::path relative = fs::path(location).lexically_normal();
  if (relative.is_absolute() || *relative.begin() == "..")
    throw Refusal(subject + " is outside the model's folder, and is not read");
  if (directory.empty())
    throw Refusal(subject +
                  " is not read, since the model is in memory and has no folder; give the model's "
                  "path, or name the folder with data_dir, --data-dir or the session option "
                  "session.model_external_initializers_file_folder_path");

  std::error_code error;
  fs::path real = fs::canonical(directory / relative, error);
  if (error || !fs::is_regular_file(real, error))
    throw Refusal("its external data file '" + location + "' is missing from '" +
                  directory.native() + "'; keep it beside the model");
  fs::path folder = fs::canonical(directory, error);
  if (!isInside(real, folder) && !isBlobOf(real, folder) &&
      real.parent_path() != fs::canonical(model, error).parent_path())
    throw Refusal(subject + " is a link that leads outside the model's folder, and is not read");
  return real;
}

} // namespace tenon::external_data
