// The file of --knobs, which frees named arguments of recorded kernels.
#pragma once

#include <map>
#include <string>

#include "absl/status/statusor.h"
#include "google/protobuf/struct.pb.h"

namespace tiletune {

// By a kernel's module and name: a list of values for each of the arguments that may vary.
using FreedKnobs = std::map<std::string, google::protobuf::Struct>;

absl::StatusOr<FreedKnobs> ReadKnobsFile(const std::string& path);

}  // namespace tiletune
