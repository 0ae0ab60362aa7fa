#pragma once

namespace tiletune::cli {

// The `main` of tiletune: runs one command, and returns the exit status.
int Main(int argc, const char* const* argv);

}  // namespace tiletune::cli
