# Builds tiletune without Debian's packages, or without root. The scripts in deploy/ use it by
# themselves where apt cannot install.
name: tiletune
channels:
  - conda-forge
  - nodefaults
dependencies:
  - cli11
  - cmake
  - cxx-compiler
  - eigen
  - gmock
  - gtest
  - libabseil
  - libgrpc
  - libhwy
  - libprotobuf
  - libsqlite
  - ninja
  - openssl
  - pkg-config
  - prometheus-cpp
  - python
  - rapidjson
  - spdlog
  - zlib
