#include "ControlGroups.h"

#include <algorithm>
#include <fstream>
#include <sstream>
#include <vector>

namespace tenon::runtime {
namespace {

/// Shows the group `root`, and those below it, at `folder`.
struct Mount {
  bool isUnified;
  std::string root, folder;
};

bool lists(const std::string &names, const std::string &name) {
  return ("," + names + ",").find("," + name + ",") != std::string::npos;
}

/// The kernel writes a space or a backslash in a mount's path as three octal digits.
std::string unescaped(std::string path) {
  for (size_t at = path.find('\\'); at < path.size() && at + 3 < path.size();
       at = path.find('\\', at + 1))
    path.replace(at, 4, 1, char(std::strtol(path.substr(at + 1, 3).c_str(), nullptr, 8)));
  return path;
}

std::vector<Mount> mountsOf(const std::string &process, const std::string &controller) {
  std::ifstream table(process + "/mountinfo");
  // A model that is linked into its program runs without /proc.
  if (!table)
    return {{true, "/", "/sys/fs/cgroup"}, {false, "/", "/sys/fs/cgroup/" + controller}};
  std::vector<Mount> mounts;
  for (std::string line; std::getline(table, line);) {
    size_t dash = line.find(" - cgroup");
    if (dash == std::string::npos)
      continue;
    std::string skipped, root, folder, type, options;
    std::istringstream(line) >> skipped >> skipped >> skipped >> root >> folder;
    std::istringstream(line.substr(dash)) >> skipped >> type >> skipped >> options;
    if (type == "cgroup2" || lists(options, controller))
      mounts.push_back({type == "cgroup2", unescaped(root), unescaped(folder)});
  }
  return mounts;
}

/// The process's group, from the mount's root. Empty if that is the root, or lies outside it.
std::string groupIn(const Mount &mount, const std::string &process, const std::string &controller) {
  std::string root = mount.root == "/" ? "" : mount.root;
  std::ifstream groups(process + "/cgroup");
  for (std::string number, controllers, path; std::getline(groups, number, ':') &&
                                              std::getline(groups, controllers, ':') &&
                                              std::getline(groups, path);)
    if ((mount.isUnified ? controllers.empty() : lists(controllers, controller)) &&
        path.starts_with(root + "/") && !path.starts_with("/.."))
      return path.substr(root.size());
  return "";
}

/// `read` takes a group's folder, and whether it is of version 2.
std::optional<int64_t> tightest(const std::string &process, const std::string &controller,
                                std::optional<int64_t> (*read)(const std::string &, bool)) {
  std::optional<int64_t> least;
  for (const Mount &mount : mountsOf(process, controller))
    for (std::string group = groupIn(mount, process, controller);; group.erase(group.rfind('/'))) {
      if (std::optional<int64_t> limit = read(mount.folder + group, mount.isUnified))
        least = std::min(*limit, least.value_or(*limit));
      if (group.empty())
        break;
    }
  return least;
}

} // namespace

// Without a limit version 2 says "max", which reads as 0. Version 1 says -1, or a huge number.

std::optional<int64_t> cpuQuota(const std::string &process) {
  return tightest(process, "cpu", [](const std::string &folder, bool isUnified) {
    int64_t quota = 0, period = 0;
    if (isUnified) {
      std::ifstream(folder + "/cpu.max") >> quota >> period;
    } else {
      std::ifstream(folder + "/cpu.cfs_quota_us") >> quota;
      std::ifstream(folder + "/cpu.cfs_period_us") >> period;
    }
    return quota > 0 && period > 0 ? std::optional(quota / period) : std::nullopt;
  });
}

std::optional<int64_t> memoryQuota(const std::string &process) {
  return tightest(process, "memory", [](const std::string &folder, bool isUnified) {
    int64_t bytes = 0;
    std::ifstream(folder + (isUnified ? "/memory.max" : "/memory.limit_in_bytes")) >> bytes;
    return bytes > 0 ? std::optional(bytes) : std::nullopt;
  });
}

} // namespace tenon::runtime
