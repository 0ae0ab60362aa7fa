tiletune_library(base
  SOURCES child_process.cc core_waits.cc files.cc line_reader.cc parse.cc printable.cc system.cc
  DEPENDS absl::cleanup absl::cord absl::flat_hash_map absl::flat_hash_set absl::statusor
          absl::str_format absl::strings absl::time Threads::Threads
  NO_PRECOMPILED)
target_compile_definitions(tiletune_base PRIVATE TILETUNE_VERSION="${PROJECT_VERSION}")
