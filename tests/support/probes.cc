#include "tests/support/probes.h"

#include <arpa/inet.h>
#include <sys/socket.h>

#include <array>
#include <stdexcept>

#include "base/unique_fd.h"
#include "grpcpp/create_channel.h"
#include "grpcpp/generic/generic_stub.h"
#include "rpc/health.grpc.pb.h"

namespace tiletune::test {

bool IsServing(const std::string& address, const std::string& service) {
  namespace health = grpc::health::v1;
  health::Health::Stub stub(grpc::CreateChannel(address, grpc::InsecureChannelCredentials()));
  grpc::ClientContext context;
  health::HealthCheckRequest request;
  request.set_service(service);
  health::HealthCheckResponse response;
  const grpc::Status status = stub.Check(&context, request, &response);
  if (!status.ok()) throw std::runtime_error(status.error_message());
  return response.status() == health::HealthCheckResponse::SERVING;
}

absl::Status CallWithBytes(const std::string& address, const std::string& method,
                           const std::string& request) {
  grpc::GenericStub stub(grpc::CreateChannel(address, grpc::InsecureChannelCredentials()));
  grpc::ClientContext context;
  const grpc::Slice slice(request);
  const grpc::ByteBuffer bytes(&slice, 1);
  grpc::CompletionQueue queue;
  const auto call =
      stub.PrepareUnaryCall(&context, "/tiletune.v1.TunerService/" + method, bytes, &queue);
  call->StartCall();
  grpc::ByteBuffer response;
  grpc::Status status;
  call->Finish(&response, &status, &status);
  void* tag = nullptr;
  bool ok = false;
  queue.Next(&tag, &ok);
  return {static_cast<absl::StatusCode>(status.error_code()), status.error_message()};
}

std::string Scrape(int port) {
  const UniqueFd fd(socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0));
  const sockaddr_in address = {
      .sin_family = AF_INET, .sin_port = htons(port), .sin_addr = {htonl(INADDR_LOOPBACK)}};
  const std::string request = "GET /metrics HTTP/1.0\r\n\r\n";
  if (connect(fd.get(), reinterpret_cast<const sockaddr*>(&address), sizeof(address)) != 0 ||
      write(fd.get(), request.data(), request.size()) < 0) {
    throw std::runtime_error("cannot ask for the metrics");
  }
  std::string reply;
  std::array<char, 4096> piece{};
  for (ssize_t size = 0; (size = read(fd.get(), piece.data(), piece.size())) > 0;) {
    reply.append(piece.data(), size);
  }
  return reply.substr(reply.find("\r\n\r\n") + 4);
}

}  // namespace tiletune::test
