#include "tiletune/credentials.h"

#include <algorithm>
#include <cstdlib>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "base/line_reader.h"
#include "base/status_macros.h"

namespace tiletune {
namespace {

// The largest certificate or key file: room for a system's whole bundle of authorities.
constexpr size_t kMaxFileBytes = size_t{4} << 20;
// A token travels in a header, and gRPC allows a call 8 KiB of headers in all.
constexpr size_t kMaxTokenBytes = 4096;

absl::StatusOr<std::string> ReadText(const std::string& path) {
  std::string text;
  const auto append = [&](absl::string_view line, int64_t /*number*/) {
    absl::StrAppend(&text, absl::StripAsciiWhitespace(line), "\n");
    return text.size() > kMaxFileBytes
               ? absl::InvalidArgumentError("it is above the limit of 4 MiB")
               : absl::OkStatus();
  };
  TT_RETURN_IF_ERROR(ForEachLine(path, append));
  return text;
}

absl::StatusOr<std::string> ReadPem(const std::string& path, absl::string_view label) {
  if (path.empty()) return "";
  TT_ASSIGN_OR_RETURN(std::string text, ReadText(path));
  if (absl::StrContains(text, absl::StrCat(label, "-----"))) return text;
  return absl::InvalidArgumentError(absl::StrCat(path, " holds no ", label, " in PEM form"));
}

}  // namespace

CredentialFiles CredentialFiles::FromEnvironment() {
  const auto variable = [](const char* name) {
    const char* value = std::getenv(name);
    return value == nullptr ? "" : value;
  };
  return {.ca = variable("TILETUNE_TLS_CA"),
          .certificate = variable("TILETUNE_TLS_CERT"),
          .key = variable("TILETUNE_TLS_KEY"),
          .token = variable("TILETUNE_TOKEN_FILE")};
}

absl::StatusOr<Credentials> Credentials::Load(const CredentialFiles& files) {
  if (files.certificate.empty() != files.key.empty()) {
    return absl::InvalidArgumentError("--tls-cert and --tls-key need each other");
  }
  Credentials loaded;
  TT_ASSIGN_OR_RETURN(loaded.ca, ReadPem(files.ca, "CERTIFICATE"));
  TT_ASSIGN_OR_RETURN(loaded.certificate, ReadPem(files.certificate, "CERTIFICATE"));
  TT_ASSIGN_OR_RETURN(loaded.key, ReadPem(files.key, "PRIVATE KEY"));
  if (files.token.empty()) return loaded;
  TT_ASSIGN_OR_RETURN(loaded.token, ReadText(files.token));
  absl::StripAsciiWhitespace(&loaded.token);
  if (loaded.token.empty() || loaded.token.size() > kMaxTokenBytes ||
      !std::ranges::all_of(loaded.token, absl::ascii_isprint)) {
    return absl::InvalidArgumentError(absl::StrCat(files.token,
                                                   " must hold a token: one line of 1 to ",
                                                   kMaxTokenBytes, " printable ASCII characters"));
  }
  return loaded;
}

}  // namespace tiletune
