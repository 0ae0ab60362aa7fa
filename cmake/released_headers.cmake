# Keeps the include paths of release 0.1 working: see compat/README.md. They are installed below
# `headers`, which was that release's only include folder.

# A project that has this one as a subdirectory includes them from the source tree.
foreach(library client cpu_kernels)
  target_include_directories(tiletune_${library} INTERFACE
                             "$<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/compat>")
endforeach()

file(STRINGS compat/released_headers.txt pending)
set(installed "")
while(pending)
  list(POP_FRONT pending path)
  set(source "${PROJECT_SOURCE_DIR}/compat/${path}")
  if(NOT EXISTS "${source}")
    set(source "${PROJECT_SOURCE_DIR}/${path}")
  endif()
  if(path IN_LIST installed OR NOT EXISTS "${source}")
    continue()
  endif()
  list(APPEND installed "${path}")

  # A symbolic link is installed as a copy, since users take those headers into their own projects.
  file(REAL_PATH "${source}" source)
  cmake_path(GET path PARENT_PATH folder)
  cmake_path(GET path FILENAME name)
  install(FILES "${source}" DESTINATION "${headers}/${folder}" RENAME "${name}")

  file(STRINGS "${source}" includes REGEX "^#include \"")
  list(TRANSFORM includes REPLACE "^#include \"([^\"]+)\".*" "\\1")
  list(APPEND pending ${includes})
endwhile()

# With only that folder on the include path, "tiletune/NAME.h" must resolve as well.
file(GLOB public RELATIVE "${PROJECT_SOURCE_DIR}/include/tiletune" include/tiletune/*.h)
file(GLOB messages RELATIVE "${PROJECT_SOURCE_DIR}/proto/tiletune" proto/tiletune/v1/*.proto)
list(TRANSFORM messages REPLACE "proto$" "pb.h")
foreach(path IN LISTS public messages ITEMS v1/service.grpc.pb.h)
  string(REGEX REPLACE "[^/]+/" "../" up "tiletune/${path}")
  cmake_path(GET up PARENT_PATH up)
  file(CONFIGURE OUTPUT "${PROJECT_BINARY_DIR}/forwarding/tiletune/${path}"
       CONTENT "#include \"${up}/${path}\"\n")
endforeach()
install(DIRECTORY "${PROJECT_BINARY_DIR}/forwarding/" DESTINATION "${headers}")
