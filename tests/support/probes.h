// What a monitoring system sees of a daemon.
#pragma once

#include <string>

namespace tiletune::test {

// Asks gRPC's standard health service whether `service` is serving.
bool IsServing(const std::string& address, const std::string& service);

// The body of /metrics on a loopback port.
std::string Scrape(int port);

}  // namespace tiletune::test
