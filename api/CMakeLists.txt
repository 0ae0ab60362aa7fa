# What the client, the daemon and the kernels all link. ops/ and the stock operators' descriptions add
# their sources to it.
tiletune_library(core
  SOURCES credentials.cc field_text.cc json.cc output_file.cc words.cc
  DEPENDS tiletune::base tiletune::messages)
target_include_directories(tiletune_core SYSTEM PRIVATE "${RAPIDJSON_INCLUDE_DIR}")
