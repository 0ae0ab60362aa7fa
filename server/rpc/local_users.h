// Tells which user of this host is at the other end of a connection.
#pragma once

#include <sys/types.h>

#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <thread>

#include "absl/status/statusor.h"
#include "base/unique_fd.h"

namespace tiletune {

// The user whose open loopback connection goes from `peer`, as gRPC names it, to this port.
std::optional<uid_t> UserOfLoopbackPeer(const std::string& peer, int port);

// Accepts the connections to a socket file. gRPC can do that too, but does not tell their users.
class SocketListener {
 public:
  // Takes a connection, which does not block. It is called from the listener's thread.
  using Accept = std::function<void(int fd, uid_t user)>;

  static absl::StatusOr<std::unique_ptr<SocketListener>> Start(const std::string& path,
                                                               Accept accept);
  ~SocketListener();

 private:
  SocketListener(std::string path, UniqueFd socket, Accept accept);

  std::string path_;
  UniqueFd socket_;
  std::jthread thread_;
};

}  // namespace tiletune
