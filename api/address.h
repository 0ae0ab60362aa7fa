#pragma once

#include <arpa/inet.h>

#include <string>

namespace tiletune {

// The address that the daemon listens on and clients connect to, unless told otherwise.
inline constexpr const char* kDefaultAddress = "127.0.0.1:7455";

// Whether an address, HOST:PORT or unix:PATH, cannot lead off this host.
inline bool IsLocalAddress(const std::string& address) {
  const std::string host = address.substr(0, address.rfind(':'));
  in_addr number{};
  return address.starts_with("unix:") || host == "localhost" || host == "[::1]" ||
         (inet_pton(AF_INET, host.c_str(), &number) == 1 &&
          ntohl(number.s_addr) >> 24 == IN_LOOPBACKNET);
}

}  // namespace tiletune
