#include "server/rpc/local_users.h"

#include <arpa/inet.h>
#include <sys/socket.h>
#include <sys/un.h>

#include <algorithm>
#include <array>
#include <filesystem>
#include <fstream>
#include <vector>

#include "absl/strings/numbers.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"
#include "base/pause.h"
#include "base/system.h"

namespace tiletune {
namespace {

// An address as /proc/net/tcp and tcp6 print it: in 32-bit words of the host's byte order.
std::string InKernelForm(int family, const std::string& host, int port) {
  std::array<uint32_t, 4> words{};
  if (inet_pton(family, host.c_str(), words.data()) != 1) return "";
  std::string text;
  for (int i = 0; i < (family == AF_INET ? 1 : 4); ++i)
    absl::StrAppendFormat(&text, "%08X", words[i]);
  return absl::StrFormat("%s:%04X", text, port);
}

}  // namespace

std::optional<uid_t> UserOfLoopbackPeer(const std::string& peer, int port) {
  const size_t scheme_end = peer.find(':');
  const size_t host_end = peer.rfind(':');
  int peer_port = 0;
  if (scheme_end == host_end || !absl::SimpleAtoi(peer.substr(host_end + 1), &peer_port))
    return std::nullopt;
  const std::string host =
      absl::StrReplaceAll(peer.substr(scheme_end + 1, host_end - scheme_end - 1),
                          {{"[", ""}, {"]", ""}, {"%5B", ""}, {"%5D", ""}});
  // A client may reach an IPv4 address through an IPv6 socket.
  const std::array sources = {
      InKernelForm(AF_INET, host, peer_port),
      InKernelForm(AF_INET6, peer.starts_with("ipv4") ? "::ffff:" + host : host, peer_port)};
  const std::string destination = absl::StrFormat(":%04X", port);
  std::optional<uid_t> user;
  for (const char* table : {"/proc/net/tcp", "/proc/net/tcp6"}) {
    std::ifstream file(table);
    for (std::string line; std::getline(file, line);) {
      const std::vector<std::string> cells = absl::StrSplit(line, ' ', absl::SkipEmpty());
      if (cells.size() < 10 || std::ranges::count(sources, cells[1]) == 0 ||
          !cells[2].ends_with(destination))
        continue;
      // A socket that is closing is listed as root's, so only an established one with a file
      // counts. Two users can connect from one port to different loopback addresses, and then
      // neither does.
      uid_t owner = 0;
      if (cells[3] != "01" || cells[9] == "0" || !absl::SimpleAtoi(cells[7], &owner) ||
          owner != user.value_or(owner))
        return std::nullopt;
      user = owner;
    }
  }
  return user;
}

absl::StatusOr<std::unique_ptr<SocketListener>> SocketListener::Start(const std::string& path,
                                                                      Accept accept) {
  sockaddr_un address = {.sun_family = AF_UNIX};
  path.copy(address.sun_path, sizeof(address.sun_path) - 1);
  if (std::error_code ignored; std::filesystem::is_socket(path, ignored)) unlink(path.c_str());
  UniqueFd fd(socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0));
  if (bind(fd.get(), reinterpret_cast<const sockaddr*>(&address), sizeof(address)) != 0 ||
      listen(fd.get(), SOMAXCONN) != 0) {
    return ErrnoError(absl::StatusCode::kUnavailable, "cannot listen on unix:" + path);
  }
  return std::unique_ptr<SocketListener>(
      new SocketListener(path, std::move(fd), std::move(accept)));
}

SocketListener::SocketListener(std::string path, UniqueFd socket, Accept accept)
    : path_(std::move(path)),
      socket_(std::move(socket)),
      thread_([this, accept = std::move(accept)](const std::stop_token& stop) {
        // A failure, as for want of descriptors, would otherwise repeat at full speed.
        constexpr double kSecondsAfterFailure = 0.05;
        while (!stop.stop_requested()) {
          const int fd = accept4(socket_.get(), nullptr, nullptr, SOCK_CLOEXEC | SOCK_NONBLOCK);
          ucred caller = {.uid = static_cast<uid_t>(-1)};
          socklen_t size = sizeof(caller);
          if (fd < 0) {
            Pause(stop, kSecondsAfterFailure);
            continue;
          }
          getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &caller, &size);
          accept(fd, caller.uid);
        }
      }) {}

SocketListener::~SocketListener() {
  unlink(path_.c_str());
  thread_.request_stop();
  shutdown(socket_.get(), SHUT_RDWR);
}

}  // namespace tiletune
