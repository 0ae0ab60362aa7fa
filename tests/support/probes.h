// What an operator's monitoring sees of a daemon.
#pragma once

#include <string>

namespace tiletune::test {

// By the standard health service.
bool IsServing(const std::string& address, const std::string& service);

// The body of /metrics on a loopback port.
std::string Scrape(int port);

}  // namespace tiletune::test
