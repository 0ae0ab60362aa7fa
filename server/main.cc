#include "kernels/catalog.h"
#include "server/command_line.h"

int main(int argc, char** argv) {
  return tiletune::DaemonMain(tiletune::BuiltInBackends, argc, argv);
}
