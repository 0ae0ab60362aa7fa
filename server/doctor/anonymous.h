#pragma once

#include <string>
#include <vector>

#include "absl/strings/string_view.h"

namespace tiletune {

// The names that would tell whose machine this is: the host's, the user's and the home folder.
struct PrivateNames {
  static PrivateNames OfThisProcess();

  // The text with a placeholder wherever one of the names stands as a whole word, or a path goes
  // through any user's home folder.
  std::string Hide(absl::string_view text) const;

  std::string home;
  std::string host;
  std::vector<std::string> users;
};

}  // namespace tiletune
