#pragma once

#include <sys/types.h>

#include <memory>
#include <optional>
#include <set>
#include <string>

#include "absl/status/statusor.h"
#include "server/monitor/monitor.h"
#include "server/rpc/handlers.h"
#include "server/rpc/listen_address.h"
#include "tiletune/credentials.h"

namespace tiletune {

// Who may make more than the open calls. service.proto lists those.
struct Access {
  Credentials credentials;
  // Without a token or client certificates: the users who may, or nothing if everyone may.
  std::optional<std::set<uid_t>> users;
};

// Serves TunerService, health and reflection. Each call under way has a thread of its own, so a
// lookup never queues behind a stream. A certificate turns on TLS, and a CA makes it mutual.
class RpcServer {
 public:
  static absl::StatusOr<std::unique_ptr<RpcServer>> Start(const Handlers& handlers,
                                                          ListenAddress address,
                                                          const Access& access);

  // Stopping the server gives the calls under way a moment to end, and then cuts them off.
  virtual ~RpcServer() = default;

  virtual void SetHealth(const Health& health) = 0;

  // For how long no trusted caller has had a stream open.
  virtual double SecondsIdle() const = 0;

  // The address that the server listens on, with the real port if port 0 was asked for.
  virtual std::string address() const = 0;
};

}  // namespace tiletune
