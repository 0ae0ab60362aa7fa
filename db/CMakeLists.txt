tiletune_library(db
  SOURCES database_file.cc schema.cc sqlite.cc store.cc
  DEPENDS tiletune::proto SQLite::SQLite3)
