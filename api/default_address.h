#pragma once

namespace tiletune {

// The address that the daemon listens on and clients connect to, unless told otherwise.
inline constexpr const char* kDefaultAddress = "127.0.0.1:7455";

}  // namespace tiletune
