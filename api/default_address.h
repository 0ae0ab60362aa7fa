#pragma once

namespace tiletune {

// Where the daemon listens and clients look, unless told otherwise.
inline constexpr const char* kDefaultAddress = "127.0.0.1:7455";

}  // namespace tiletune
