tiletune_library(db
  SOURCES schema.cc sqlite.cc store.cc
  DEPENDS tiletune::proto SQLite::SQLite3)
