#pragma once

#include <cstdint>

#include "absl/strings/string_view.h"

namespace tiletune {

// The 64-bit FNV-1a hash. Unlike Abseil's and the standard library's hashes, a fingerprint is equal
// on every host and in every release, so fingerprints may be stored.
inline uint64_t Fingerprint(absl::string_view bytes) {
  uint64_t hash = 0xCBF29CE484222325;
  for (const char byte : bytes) hash = (hash ^ static_cast<uint8_t>(byte)) * 0x100000001B3;
  return hash;
}

}  // namespace tiletune
