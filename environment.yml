# Builds tiletune without Debian's packages, or without root. The scripts in deploy/ fall back on
# this environment where apt cannot install.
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
  - jq
  - libabseil
  - libboost-headers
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
  - re2
  - spdlog
  - tomlplusplus
  - zlib
