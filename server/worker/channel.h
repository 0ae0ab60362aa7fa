// The messages between the daemon and a worker, over a SOCK_SEQPACKET socket, one to a packet.
#pragma once

#include <sys/socket.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <string>

#include "api/json.h"
#include "google/protobuf/message.h"

namespace tiletune::worker {

// The file descriptor at which a worker finds its end of the socket.
constexpr int kChannelFd = 3;

// Room for the largest message, which is a bank with an entry for each job of a group.
constexpr size_t kMaxPacketBytes = 65536;

enum class Encoding { kBinary, kJson };

// A packet starts with a spare byte, since an empty packet would read as the end of the stream.
inline bool Send(int fd, const google::protobuf::Message& message,
                 Encoding encoding = Encoding::kBinary) {
  const std::string packet =
      '\0' + (encoding == Encoding::kJson ? ToShortJson(message) : message.SerializeAsString());
  return TEMP_FAILURE_RETRY(send(fd, packet.data(), packet.size(), MSG_NOSIGNAL)) >= 0;
}

// Waits for a message. False if the peer is gone, or its packet does not parse.
inline bool Receive(int fd, google::protobuf::Message& message,
                    Encoding encoding = Encoding::kBinary) {
  std::array<char, kMaxPacketBytes> packet;
  const auto size = TEMP_FAILURE_RETRY(recv(fd, packet.data(), packet.size(), 0));
  if (size <= 0) return false;
  const absl::string_view body(packet.data() + 1, size - 1);
  return encoding == Encoding::kJson
             ? ParseJson(body, message).ok()
             : message.ParseFromArray(body.data(), static_cast<int>(body.size()));
}

}  // namespace tiletune::worker
