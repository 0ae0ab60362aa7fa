// What either end of a connection proves itself with.
#pragma once

#include <string>

#include "absl/status/statusor.h"

namespace tiletune {

// Paths, each of which may be empty.
struct CredentialFiles {
  // TILETUNE_TLS_CA, TILETUNE_TLS_CERT, TILETUNE_TLS_KEY and TILETUNE_TOKEN_FILE.
  static CredentialFiles FromEnvironment();

  std::string ca;  // Those who may sign the other end's certificate.
  std::string certificate;
  std::string key;
  std::string token;
};

// Their contents. All but the token are PEM.
struct Credentials {
  static absl::StatusOr<Credentials> Load(const CredentialFiles& files);

  std::string ca;
  std::string certificate;
  std::string key;
  std::string token;
};

}  // namespace tiletune
