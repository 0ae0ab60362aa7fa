#pragma once

namespace tiletune {

// A command-line flag that sets one field of a request. The field max_cores has the flag
// --max-cores.
struct FieldFlag {
  const char* field;
  const char* placeholder;  // Stands for the value in --help. Empty for a flag without a value.
  const char* help;
  bool required = false;
};

}  // namespace tiletune
