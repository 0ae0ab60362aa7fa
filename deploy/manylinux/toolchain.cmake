# conda-forge's compiler and libraries, where use_manylinux in toolchain.sh puts them.
set(TILETUNE_ARCH "$ENV{TILETUNE_ARCH}" CACHE STRING "x86_64 or aarch64")
cmake_path(SET libraries NORMALIZE "${CMAKE_CURRENT_LIST_DIR}/../../.tools/manylinux-${TILETUNE_ARCH}")
set(tools "${libraries}-tools")

set(CMAKE_SYSTEM_NAME Linux)
set(CMAKE_SYSTEM_PROCESSOR ${TILETUNE_ARCH})
set(CMAKE_C_COMPILER "${tools}/bin/${TILETUNE_ARCH}-conda-linux-gnu-gcc")
set(CMAKE_CXX_COMPILER "${tools}/bin/${TILETUNE_ARCH}-conda-linux-gnu-g++")

# The libraries' folder goes first, since the tools' has gRPC for the building host.
set(CMAKE_FIND_ROOT_PATH "${libraries}" "${tools}" "${tools}/${TILETUNE_ARCH}-conda-linux-gnu/sysroot")
set(CMAKE_FIND_ROOT_PATH_MODE_PROGRAM NEVER)
foreach(kind LIBRARY INCLUDE PACKAGE)
  set(CMAKE_FIND_ROOT_PATH_MODE_${kind} ONLY)
endforeach()
foreach(kind EXE MODULE SHARED)
  set(CMAKE_${kind}_LINKER_FLAGS_INIT
      "-L${libraries}/lib -Wl,-rpath,${libraries}/lib -Wl,-rpath-link,${libraries}/lib -Wl,--as-needed")
endforeach()
