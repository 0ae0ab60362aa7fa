#pragma once

#include <string>

#include "absl/status/statusor.h"

namespace tiletune {

// Where the daemon listens.
class ListenAddress {
 public:
  // Takes "unix:PATH" or "HOST:PORT". Port 0 asks for any free one.
  static absl::StatusOr<ListenAddress> Parse(const std::string& text);

  // Only this host can reach it.
  bool local() const;
  bool is_socket() const { return !socket_path_.empty(); }

  // gRPC would take over a socket file that another daemon is still serving.
  absl::Status RequireFree() const;

  // As gRPC and clients take it.
  std::string ToString() const;

  void set_port(int port) { port_ = port; }

 private:
  std::string socket_path_;
  std::string host_;
  int port_ = 0;
};

}  // namespace tiletune
