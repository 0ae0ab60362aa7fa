# What the client, the daemon and the kernels all link. ops/ and the stock operators' descriptions add
# their sources to it.
tiletune_library(core
  SOURCES credentials.cc field_text.cc json.cc words.cc
  DEPENDS tiletune::base tiletune::messages)
