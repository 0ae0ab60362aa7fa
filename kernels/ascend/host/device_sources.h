#pragma once

#include <span>

namespace tiletune::ascend {

struct SourceFile {
  const char* name;
  const char* text;
};

// The files of kernels/ascend/device. The build embeds the files, so that a program and its kernels
// are always of one release.
std::span<const SourceFile> DeviceSources();

}  // namespace tiletune::ascend
