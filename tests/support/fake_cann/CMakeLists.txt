# Laid out as an installed toolkit is.
set(root "${PROJECT_BINARY_DIR}/fake_cann")
add_library(fake_acl SHARED acl.cc)
set_target_properties(fake_acl PROPERTIES OUTPUT_NAME ascendcl LIBRARY_OUTPUT_DIRECTORY "${root}/lib64")
add_library(own_kernel MODULE own_kernel.cc)
target_include_directories(own_kernel PRIVATE "${PROJECT_SOURCE_DIR}")
set_target_properties(own_kernel PROPERTIES LIBRARY_OUTPUT_DIRECTORY "${root}")
foreach(target fake_acl own_kernel)
  target_compile_options(${target} PRIVATE ${TILETUNE_WARNINGS})
endforeach()
configure_file(bisheng.sh "${root}/bin/bisheng" @ONLY
               FILE_PERMISSIONS OWNER_READ OWNER_WRITE OWNER_EXECUTE)
file(CONFIGURE OUTPUT "${root}/share/info/runtime/version.info" CONTENT "Version=0.0.double\n")
