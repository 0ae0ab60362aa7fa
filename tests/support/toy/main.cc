// The real daemon, worker and CLI in one program, with the toys added. The name that the program is
// started by says which of the three it is.
#include "client/cli/run.h"
#include "server/command_line.h"
#include "server/worker/serve.h"
#include "tests/support/toy/toy.h"

int main(int argc, char** argv) {
  tiletune::RegisterOperator(tiletune::test::ShiftOperator());
  tiletune::RegisterStockOperator(tiletune::test::ToyStock());
  const auto make_backends = [](const tiletune::BackendOptions& options) {
    std::vector<std::unique_ptr<tiletune::Backend>> backends = tiletune::BuiltInBackends(options);
    backends.insert(backends.begin(), tiletune::test::MakeToyBackend());
    return backends;
  };

  const std::string name = argv[0];
  if (name.ends_with("tiletuned")) return tiletune::DaemonMain(make_backends, argc, argv);
  if (name.ends_with("tiletune-worker")) return tiletune::worker::Serve(make_backends, argc, argv);
  return tiletune::cli::Main(argc, argv);
}
