#include "server/rpc/listen_address.h"

#include <sys/socket.h>
#include <sys/un.h>

#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/strip.h"
#include "api/address.h"
#include "base/unique_fd.h"

namespace tiletune {
namespace {

constexpr size_t kMaxSocketPath = sizeof(sockaddr_un::sun_path) - 1;
constexpr int kMaxPort = 65535;

}  // namespace

absl::StatusOr<ListenAddress> ListenAddress::Parse(const std::string& text) {
  const auto bad = [&](absl::string_view reason) {
    return absl::InvalidArgumentError(absl::StrCat(text, ": ", reason));
  };
  ListenAddress address;
  if (absl::string_view path = text; absl::ConsumePrefix(&path, "unix:")) {
    absl::ConsumePrefix(&path, "//");
    if (path.empty() || path.size() > kMaxSocketPath) {
      return bad(absl::StrCat("a socket's path must have 1 to ", kMaxSocketPath, " bytes"));
    }
    address.socket_path_ = std::string(path);
    return address;
  }
  const size_t colon = text.rfind(':');
  if (colon == std::string::npos || !absl::SimpleAtoi(text.substr(colon + 1), &address.port_) ||
      address.port_ < 0 || address.port_ > kMaxPort) {
    return bad("expected HOST:PORT or unix:PATH");
  }
  address.host_ = text.substr(0, colon);
  if (address.host_.empty()) return bad("the host is missing; 0.0.0.0 means every address");
  return address;
}

bool ListenAddress::local() const { return IsLocalAddress(ToString()); }

absl::Status ListenAddress::RequireFree() const {
  if (socket_path_.empty()) return absl::OkStatus();
  sockaddr_un address = {.sun_family = AF_UNIX};
  socket_path_.copy(address.sun_path, kMaxSocketPath);
  const UniqueFd probe(socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0));
  if (connect(probe.get(), reinterpret_cast<const sockaddr*>(&address), sizeof(address)) != 0) {
    return absl::OkStatus();
  }
  return absl::UnavailableError(absl::StrCat("another program is listening on ", ToString()));
}

std::string ListenAddress::ToString() const {
  return socket_path_.empty() ? absl::StrCat(host_, ":", port_)
                              : absl::StrCat("unix:", socket_path_);
}

}  // namespace tiletune
