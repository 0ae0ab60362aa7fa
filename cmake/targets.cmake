# Parsing Protobuf, Abseil and the API's messages takes most of the time of a typical file,
# so they are precompiled.
add_library(tiletune_precompiled OBJECT "${PROJECT_BINARY_DIR}/precompiled.cc")
file(CONFIGURE OUTPUT "${PROJECT_BINARY_DIR}/precompiled.cc" CONTENT "")
target_link_libraries(tiletune_precompiled PRIVATE absl::statusor protobuf::libprotobuf)
target_include_directories(tiletune_precompiled SYSTEM PRIVATE "${PROJECT_BINARY_DIR}/generated")
add_dependencies(tiletune_precompiled tiletune_messages_sources)
target_precompile_headers(tiletune_precompiled PRIVATE
  <algorithm> <chrono> <cmath> <filesystem> <functional> <memory> <mutex> <optional> <random>
  <span> <string> <thread> <vector>
  <absl/container/flat_hash_map.h> <absl/status/statusor.h> <absl/strings/str_cat.h>
  <absl/strings/str_format.h> <absl/strings/str_join.h>
  <google/protobuf/generated_message_reflection.h> <google/protobuf/message.h>
  <google/protobuf/timestamp.pb.h> <tiletune/v1/service.pb.h>)

function(tiletune_configure target)
  cmake_parse_arguments(ARG "NO_PRECOMPILED" "" "SOURCES;DEPENDS" ${ARGN})
  target_sources(${target} PRIVATE ${ARG_SOURCES})
  target_link_libraries(${target} PUBLIC ${ARG_DEPENDS})
  target_include_directories(${target} PUBLIC "$<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}>"
                                              "$<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>")
  target_compile_options(${target} PRIVATE ${TILETUNE_WARNINGS})
  if(NOT ARG_NO_PRECOMPILED)
    target_precompile_headers(${target} REUSE_FROM tiletune_precompiled)
  endif()
endfunction()

# tiletune_library(name SOURCES ... DEPENDS ... [NO_PRECOMPILED]) makes tiletune::name.
function(tiletune_library name)
  add_library(tiletune_${name} STATIC)
  add_library(tiletune::${name} ALIAS tiletune_${name})
  tiletune_configure(tiletune_${name} ${ARGN})
endfunction()

function(tiletune_program name)
  add_executable(${name})
  # As a library is compiled, so that the precompiled header fits.
  set_target_properties(${name} PROPERTIES POSITION_INDEPENDENT_CODE OFF)
  target_compile_options(${name} PRIVATE -fPIC)
  tiletune_configure(${name} ${ARGN})
endfunction()

# Builds every generated source, which is all that linting needs.
add_custom_target(tiletune_generated)

# Makes tiletune::name from .proto files under the current folder. With GRPC it holds only their
# service stubs. Protobuf aborts if a file is registered twice, so the messages that the run-time
# library uses are SHARED: a process then has one copy, however it comes to load them.
function(tiletune_proto_library name)
  cmake_parse_arguments(ARG "GRPC;SHARED" "" "PROTOS;DEPENDS" ${ARGN})
  set(out "${PROJECT_BINARY_DIR}/generated")
  file(MAKE_DIRECTORY "${out}")
  if(ARG_GRPC)
    set(suffix grpc.pb)
    set(generator "--grpc_out=${out}" "--plugin=protoc-gen-grpc=${TILETUNE_GRPC_PLUGIN}")
  else()
    set(suffix pb)
    set(generator "--cpp_out=${out}")
  endif()
  list(TRANSFORM ARG_PROTOS REPLACE "proto$" "${suffix}.cc" OUTPUT_VARIABLE sources)
  list(TRANSFORM ARG_PROTOS REPLACE "proto$" "${suffix}.h" OUTPUT_VARIABLE headers)
  set(generated ${sources} ${headers})
  list(TRANSFORM generated PREPEND "${out}/")
  list(TRANSFORM ARG_PROTOS PREPEND "${CMAKE_CURRENT_SOURCE_DIR}/")
  add_custom_command(
    OUTPUT ${generated}
    COMMAND "${TILETUNE_PROTOC}" ${generator} -I "${CMAKE_CURRENT_SOURCE_DIR}"
            -I "${PROJECT_SOURCE_DIR}/proto" ${ARG_PROTOS}
    DEPENDS ${ARG_PROTOS}
    VERBATIM)
  add_custom_target(tiletune_${name}_sources DEPENDS ${generated})
  add_dependencies(tiletune_generated tiletune_${name}_sources)

  if(ARG_SHARED)
    add_library(tiletune_${name} SHARED ${generated})
    set_target_properties(tiletune_${name} PROPERTIES
      SOVERSION "${PROJECT_VERSION}" DEFINE_SYMBOL "" LIBRARY_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/lib")
    target_link_options(tiletune_${name} PRIVATE "LINKER:-Bsymbolic-functions")
  else()
    add_library(tiletune_${name} STATIC ${generated})
  endif()
  add_library(tiletune::${name} ALIAS tiletune_${name})
  add_dependencies(tiletune_${name} tiletune_${name}_sources)
  target_include_directories(tiletune_${name} SYSTEM PUBLIC "$<BUILD_INTERFACE:${out}>")
  target_link_libraries(tiletune_${name} PUBLIC protobuf::libprotobuf ${ARG_DEPENDS})
  # Generated files all define the same static names.
  set_target_properties(tiletune_${name} PROPERTIES UNITY_BUILD OFF)
  if(TILETUNE_SANITIZE AND ARG_GRPC)
    # The stubs only pass calls on to gRPC, which has no sanitizer either.
    target_compile_options(tiletune_${name} PRIVATE -O0 -fno-sanitize=all)
  elseif(TILETUNE_SANITIZE MATCHES undefined)
    # UBSan would double the build time of code that is not this project's.
    target_compile_options(tiletune_${name} PRIVATE -fno-sanitize=undefined)
  endif()
endfunction()
