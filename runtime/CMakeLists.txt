add_library(tiletune_runtime SHARED answers.cc calls.cc choice.cc kernels.cc)
add_library(tiletune::runtime ALIAS tiletune_runtime)
tiletune_configure(tiletune_runtime)
target_link_libraries(tiletune_runtime PRIVATE tiletune::answers tiletune::backends)
set(exports "${CMAKE_CURRENT_SOURCE_DIR}/exports.map")
target_link_options(tiletune_runtime PRIVATE "LINKER:--version-script=${exports},--as-needed")
set_target_properties(tiletune_runtime PROPERTIES
  SOVERSION 1 DEFINE_SYMBOL "" LINK_DEPENDS "${exports}" EXPORT_NAME runtime
  LIBRARY_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/lib")
