#include "workload/other_formats.h"

#include <array>

#include "absl/strings/str_cat.h"
#include "re2/re2.h"

namespace tiletune::workload {
namespace {

struct OtherFormat {
  OtherFormat(const char* pattern, const char* format, const char* advice)
      : signature(absl::StrCat("(?s)^(?:", pattern, ")"), RE2::Latin1),
        name(format),
        instead(advice) {}

  RE2 signature;
  const char* name;
  const char* instead;
};

constexpr const char* kGiveModel =
    "give the model's config.json, a folder with its safetensors, or a profiler's trace";
constexpr const char* kGiveCsv = "save its table as CSV, with the columns m, n and k";
constexpr const char* kUnpack = "unpack it first, as only gzip is read";

}  // namespace

absl::Status RefuseOtherFormats(absl::string_view start) {
  // The first signature that matches decides.
  static const std::array<OtherFormat, 19> formats = {{
      {R"(GGUF[\x00-\x08])", "a GGUF file", kGiveModel},
      {R"(PK\x03\x04.*data\.pkl)", "a PyTorch checkpoint", kGiveModel},
      {R"(\x80[\x02-\x05])", "a pickle, such as an old PyTorch checkpoint", kGiveModel},
      {R"(\x08[\x03-\x1f][\x12\x1a\x28\x3a])", "an ONNX model", kGiveModel},
      {R"(....TFL3)", "a TensorFlow Lite model", kGiveModel},
      {R"(\x89HDF)", "an HDF5 file", kGiveModel},
      {R"(\x93NUMPY|PK\x03\x04.*\.npy)", "a NumPy file", kGiveModel},
      {R"(....\x00{4}\{)", "a safetensors file under another name",
       "give a path that ends in .safetensors"},
      {R"(version https://git-lfs)", "a Git LFS pointer", "run `git lfs pull` first"},
      {R"(PK\x03\x04.*(xl/|Content_Types|docProps/|_rels/)|\xd0\xcf\x11\xe0)",
       "an Excel or other Office file (xlsx, xls)", kGiveCsv},
      {R"(PK\x03\x04.*opendocument)", "an OpenDocument file (ods)", kGiveCsv},
      {R"(PAR1\x15|ARROW1\x00)", "a Parquet or Arrow table", kGiveCsv},
      {R"(SQLite format 3\x00)", "an SQLite database",
       "give what `tiletune export` or `tiletune misses` prints for a database of ours, and a "
       "profiler's kernel_details.csv or Chrome trace for one of its own"},
      {R"(PK\x03\x04)", "a zip archive", kUnpack},
      {R"(.{257}ustar[\x00 ][0 ][0\x00])", "a tar archive", kUnpack},
      {R"(\x28\xb5\x2f\xfd)", "a Zstandard file", kUnpack},
      {R"(\xfd7zXZ)", "an xz file", kUnpack},
      {R"(BZh\d1AY&SY)", "a bzip2 file", kUnpack},
      // Text in UTF-16 or UTF-32 has at most three zero bytes in a row.
      {R"(.*\x00{4})", "a binary file of an unknown format",
       "give a CSV, a model's folder or config.json, a profile or a trace"},
  }};
  // Enough for the name of an archive's first member.
  constexpr size_t kSignatureBytes = 512;
  start = start.substr(0, kSignatureBytes);
  for (const OtherFormat& format : formats) {
    if (RE2::PartialMatch({start.data(), start.size()}, format.signature)) {
      return absl::InvalidArgumentError(
          absl::StrCat("this is ", format.name, ", which is not read; ", format.instead));
    }
  }
  return absl::OkStatus();
}

}  // namespace tiletune::workload
