find_package(Threads REQUIRED)
find_package(absl CONFIG REQUIRED)
# conda-forge's Boost headers come without a CMake package.
find_path(BOOST_MATH_INCLUDE_DIR boost/math/distributions/students_t.hpp REQUIRED)
find_package(CLI11 CONFIG REQUIRED)
find_package(Eigen3 CONFIG REQUIRED)
find_package(hwy CONFIG REQUIRED)
find_path(RAPIDJSON_INCLUDE_DIR rapidjson/document.h REQUIRED)
# Debian ships no CMake package for RE2.
find_package(PkgConfig REQUIRED)
pkg_check_modules(RE2 REQUIRED IMPORTED_TARGET re2)
find_package(prometheus-cpp CONFIG REQUIRED)
find_package(spdlog CONFIG REQUIRED)
find_package(SQLite3 REQUIRED)
find_package(tomlplusplus CONFIG REQUIRED)
find_package(ZLIB REQUIRED)

# Debian ships no CMake package for Protobuf; newer releases need theirs, for Abseil's sake.
find_package(Protobuf CONFIG QUIET)
if(NOT Protobuf_FOUND)
  find_package(Protobuf MODULE REQUIRED)
endif()
find_package(gRPC CONFIG REQUIRED)
if(CMAKE_CROSSCOMPILING)
  find_program(TILETUNE_PROTOC protoc REQUIRED)
  find_program(TILETUNE_GRPC_PLUGIN grpc_cpp_plugin REQUIRED)
else()
  set(TILETUNE_PROTOC protobuf::protoc)
  set(TILETUNE_GRPC_PLUGIN $<TARGET_FILE:gRPC::grpc_cpp_plugin>)
endif()

if(TILETUNE_SANITIZE AND absl_VERSION VERSION_GREATER_EQUAL 20240116)
  # GCC's null checks reject a constant expression in this Abseil's hash tables (GCC bug 71962).
  add_compile_options(-fno-sanitize=null,nonnull-attribute,returns-nonnull-attribute)
  # Keeps those tables' layout the one that the libraries were built with.
  add_compile_definitions(NDEBUG_SANITIZER)
endif()
