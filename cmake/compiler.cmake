set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
# Most of a file's time goes to the headers and templates that it shares with its neighbours.
set(CMAKE_UNITY_BUILD ON)
if(NOT DEFINED CACHE{CMAKE_UNITY_BUILD_BATCH_SIZE})
  set(CMAKE_UNITY_BUILD_BATCH_SIZE 16)
endif()
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/bin")
# Installed programs still find libraries that lie outside the system's folders, such as conda's.
set(CMAKE_INSTALL_RPATH_USE_LINK_PATH ON)
set(CMAKE_INSTALL_RPATH "$ORIGIN/../${CMAKE_INSTALL_LIBDIR}" "$ORIGIN")

if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "Build type" FORCE)
endif()
# The hot loops are vectorised and unrolled in the source, so -O3 would only slow the build.
string(REPLACE "-O3" "-O2" CMAKE_CXX_FLAGS_RELEASE "${CMAKE_CXX_FLAGS_RELEASE}")

# Some dependencies add this flag, and the precompiled header needs it to be the same everywhere.
add_compile_options(-pthread)

if(TILETUNE_SANITIZE)
  add_compile_options(-fsanitize=${TILETUNE_SANITIZE} -fno-sanitize-recover=all
                      -fno-omit-frame-pointer)
  add_link_options(-fsanitize=${TILETUNE_SANITIZE})
  # GCC's sanitizers make this warning fire on std::optional.
  add_compile_options(-Wno-maybe-uninitialized)
endif()
if(TILETUNE_SANITIZE STREQUAL thread)
  # That macro changes the layout of Protobuf's maps from the one that its library was built with.
  add_compile_options(-U__SANITIZE_THREAD__ -D_GLIBCXX_TSAN=1)
endif()

# Designated initialisers leave fields at their defaults on purpose.
set(TILETUNE_WARNINGS -Wall -Wextra -Wshadow -Wno-missing-field-initializers)
if(TILETUNE_WERROR)
  list(APPEND TILETUNE_WARNINGS -Werror)
endif()
