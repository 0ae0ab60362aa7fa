// What a program without our client sees of a daemon.
#pragma once

#include <string>

#include "absl/status/status.h"

namespace tiletune::test {

// Asks gRPC's standard health service whether `service` is serving.
bool IsServing(const std::string& address, const std::string& service);

// Calls a unary method of the daemon with a request that is already serialised.
absl::Status CallWithBytes(const std::string& address, const std::string& method,
                           const std::string& request);

// The body of /metrics on a loopback port.
std::string Scrape(int port);

}  // namespace tiletune::test
