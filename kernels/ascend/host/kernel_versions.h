// The kernel versions that Ascend records are keyed by. Each includes the toolkit's version, since
// another compiler or stock operator can change which tiling is fastest.
#pragma once

#include <string>

#include "absl/strings/str_cat.h"
#include "base/files.h"
#include "base/fingerprint.h"
#include "base/status_macros.h"
#include "kernels/ascend/host/toolkit.h"

namespace tiletune::ascend {

// Raise kKernelRevision with any change to the device code that can change which tiling is fastest.
constexpr int kKernelRevision = 2;

inline std::string BuiltInVersion(const Toolkit& toolkit) {
  return absl::StrCat(kKernelRevision, "-cann", toolkit.version);
}

inline std::string StockVersion(const Toolkit& toolkit) { return "cann" + toolkit.version; }

// The version of a registered kernel. It holds a hash of the library's file, so any change to the
// library makes a new version.
inline absl::StatusOr<std::string> RegisteredVersion(const Toolkit& toolkit,
                                                     const std::string& library) {
  TT_ASSIGN_OR_RETURN(const std::string contents, ReadWholeFile(library));
  return absl::StrCat(absl::Hex(Fingerprint(contents), absl::kZeroPad16), "-cann", toolkit.version);
}

}  // namespace tiletune::ascend
