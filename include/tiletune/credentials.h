// The certificates and the token with which either end of a connection proves itself. Link
// tiletune::client.
//
// Files are read once, by Credentials::Load; a client keeps its own copy of their contents.
#pragma once

#include <string>

#include "absl/status/statusor.h"

namespace tiletune {

// The paths of the files that hold credentials. Each may be empty.
struct CredentialFiles {
  // Reads TILETUNE_TLS_CA, TILETUNE_TLS_CERT, TILETUNE_TLS_KEY and TILETUNE_TOKEN_FILE.
  static CredentialFiles FromEnvironment();

  std::string ca;  // The authorities that may sign the other end's certificate.
  std::string certificate;
  std::string key;
  std::string token;
};

// The contents of the credential files. All but the token are PEM.
struct Credentials {
  // INVALID_ARGUMENT, naming the file, if one is missing or holds something else.
  static absl::StatusOr<Credentials> Load(const CredentialFiles& files);

  std::string ca;
  std::string certificate;
  std::string key;
  std::string token;
};

}  // namespace tiletune
