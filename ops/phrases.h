// Pieces of text that the descriptions of several operators share.
#pragma once

#include <string>

#include "absl/strings/str_cat.h"
#include "tiletune/words.h"

namespace tiletune {

// "f16", or "i8->i32" if the output has another type than the input.
inline std::string DescribeTypes(v1::Dtype in, v1::Dtype out) {
  if (out == in || out == v1::DTYPE_UNSPECIFIED) return Word(in);
  return absl::StrCat(Word(in), "->", Word(out));
}

inline std::string DescribeCores(int count) {
  return absl::StrCat(count, count == 1 ? " core" : " cores");
}

}  // namespace tiletune
