#pragma once

#include <string>

#include "absl/status/statusor.h"

namespace tiletune {

// Where the daemon listens.
class ListenAddress {
 public:
  // Parses "unix:PATH" or "HOST:PORT". Port 0 asks for any free port.
  static absl::StatusOr<ListenAddress> Parse(const std::string& text);

  // Whether only this host can reach the address.
  bool local() const;
  bool is_socket() const { return !socket_path_.empty(); }
  const std::string& socket_path() const { return socket_path_; }

  // Fails if another program listens on the socket file, because gRPC would silently take the file
  // over.
  absl::Status RequireFree() const;

  // The address in the form that gRPC and clients take.
  std::string ToString() const;

  void set_port(int port) { port_ = port; }

 private:
  std::string socket_path_;
  std::string host_;
  int port_ = 0;
};

}  // namespace tiletune
