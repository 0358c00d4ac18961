#pragma once

#include "tenon.h"

#include <string>
#include <string_view>
#include <vector>

namespace tenon::runtime {

/// What an artifact says about its code.
struct Manifest {
  struct Port {
    std::string name;
    TenonDType dtype;
    std::vector<std::string> shape;
  };

  static Manifest parse(std::string_view bytes);

  std::vector<Port> inputs;
  std::vector<Port> outputs;
  std::string triple;
  std::string cpu;
  std::vector<std::string> features;
  std::string summary;
};

} // namespace tenon::runtime
