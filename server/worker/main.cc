#include "kernels/catalog.h"
#include "server/worker/serve.h"

int main(int argc, char** argv) {
  return tiletune::worker::Serve(tiletune::BuiltInBackends, argc, argv);
}
