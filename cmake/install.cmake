include(CMakePackageConfigHelpers)

# The daemon finds its helpers beside itself, and holds the NPU kernels' source within.
install(TARGETS tiletune tiletuned tiletune-worker tiletune-npu-survey)
install(TARGETS tiletune_ascend_inventory tiletune_user_library LIBRARY NAMELINK_SKIP)

set(libraries base messages stubs core client kernels cpu_simd cpu_kernels)
foreach(name IN LISTS libraries)
  set_target_properties(tiletune_${name} PROPERTIES EXPORT_NAME ${name})
  target_compile_features(tiletune_${name} INTERFACE cxx_std_20)
  install(TARGETS tiletune_${name} EXPORT tiletune
          INCLUDES DESTINATION "${CMAKE_INSTALL_INCLUDEDIR}")
endforeach()
install(TARGETS tiletune_runtime EXPORT tiletune INCLUDES DESTINATION "${CMAKE_INSTALL_INCLUDEDIR}")

set(headers "${CMAKE_INSTALL_INCLUDEDIR}/tiletune")
install(DIRECTORY include/tiletune/ "${PROJECT_BINARY_DIR}/generated/tiletune/" proto
        DESTINATION "${headers}" FILES_MATCHING PATTERN "*.h" PATTERN "*.proto")

set(package "${CMAKE_INSTALL_LIBDIR}/cmake/tiletune")
install(EXPORT tiletune NAMESPACE tiletune:: FILE tiletune-targets.cmake DESTINATION "${package}")
write_basic_package_version_file(tiletune-config-version.cmake COMPATIBILITY AnyNewerVersion)
install(FILES cmake/tiletune-config.cmake "${PROJECT_BINARY_DIR}/tiletune-config-version.cmake"
        DESTINATION "${package}")

install(DIRECTORY docs TYPE DOC)
install(FILES README.md CHANGELOG.md CONTRIBUTING.md LICENSE TYPE DOC)

install(FILES deploy/systemd/tiletuned.toml DESTINATION "${CMAKE_INSTALL_DATADIR}/tiletune")
install(FILES deploy/systemd/tiletuned.service DESTINATION lib/systemd/system)
install(FILES deploy/systemd/tiletune.conf DESTINATION lib/sysusers.d)

set(CPACK_GENERATOR DEB)
set(CPACK_STRIP_FILES ON)
set(CPACK_PACKAGE_CONTACT "The tiletune project")
set(CPACK_PACKAGE_DESCRIPTION_SUMMARY "Autotuner of matmul and softmax tilings")
set(CPACK_PACKAGE_DESCRIPTION "Times kernels on Ascend NPUs and CPUs, and serves the best tilings.")
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
# What a program that links the libraries needs.
set(CPACK_DEBIAN_PACKAGE_SUGGESTS
    "libabsl-dev, libgrpc++-dev, libhwy-dev, libprotobuf-dev, protobuf-compiler-grpc")
set(CPACK_DEBIAN_PACKAGE_CONTROL_EXTRA
    "${PROJECT_SOURCE_DIR}/deploy/debian/postinst;${PROJECT_SOURCE_DIR}/deploy/debian/prerm")
set(CPACK_DEBIAN_PACKAGE_CONTROL_STRICT_PERMISSION ON)
include(CPack)
