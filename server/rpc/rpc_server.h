#pragma once

#include <memory>
#include <string>

#include "absl/status/statusor.h"
#include "server/monitor/monitor.h"
#include "server/rpc/handlers.h"
#include "server/rpc/listen_address.h"
#include "tiletune/credentials.h"

namespace tiletune {

// Serves TunerService, health and reflection. Each call under way has a thread of its own, so a
// lookup never queues behind a stream. A certificate turns on TLS, and a CA makes it mutual.
class RpcServer {
 public:
  static absl::StatusOr<std::unique_ptr<RpcServer>> Start(const Handlers& handlers,
                                                          ListenAddress address,
                                                          const Credentials& credentials);

  // Stopping the server gives the calls under way a moment to end, and then cuts them off.
  virtual ~RpcServer() = default;

  virtual void SetHealth(const Health& health) = 0;

  // The address that the server listens on, with the real port if port 0 was asked for.
  virtual std::string address() const = 0;
};

}  // namespace tiletune
