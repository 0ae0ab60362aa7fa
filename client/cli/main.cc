#include "client/cli/run.h"

int main(int argc, char** argv) { return tiletune::cli::Main(argc, argv); }
