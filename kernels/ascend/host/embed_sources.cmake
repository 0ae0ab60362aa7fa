# Writes a C++ file that defines DeviceSources() with the name and text of each given file.
# Usage: cmake -DOUT=file.cc -DFILES=a;b -P embed_sources.cmake
set(entries "")
foreach(path IN LISTS FILES)
  file(READ "${path}" text)
  cmake_path(GET path FILENAME name)
  string(APPEND entries "{.name = \"${name}\", .text = R\"source(${text})source\"},\n")
endforeach()
file(WRITE "${OUT}" "#include \"kernels/ascend/host/device_sources.h\"
namespace tiletune::ascend {
std::span<const SourceFile> DeviceSources() {
  // NOLINTNEXTLINE(modernize-avoid-c-arrays): the compiler counts the files.
  static constexpr SourceFile kFiles[] = {${entries}};
  return kFiles;
}
}
")
