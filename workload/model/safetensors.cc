#include "workload/model/safetensors.h"

#include <algorithm>
#include <filesystem>
#include <fstream>
#include <set>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "base/parse.h"
#include "base/printable.h"
#include "base/status_macros.h"
#include "base/system.h"
#include "rapidjson/error/en.h"
#include "re2/re2.h"
#include "workload/model/json_file.h"

namespace tiletune::workload {
namespace {

// The format's own limit.
constexpr uint64_t kMaxHeaderBytes = 100'000'000;
// An index has a line for each tensor. The largest models have about 300,000, with their scales.
constexpr size_t kMaxIndexBytes = size_t{128} << 20;
constexpr size_t kMostTensors = 1'000'000;
// Both are far above any real tensor's, and bound the memory that one takes.
constexpr size_t kLongestTensorName = 1024;
constexpr size_t kMostDimensions = 32;

// Takes the tensors from a header while it is parsed, since a document of the whole header would
// take up to 16 times the memory of its text.
// NOLINTBEGIN(bugprone-derived-method-shadowing-base-method): RapidJSON dispatches statically.
class HeaderHandler : public rapidjson::BaseReaderHandler<rapidjson::UTF8<>, HeaderHandler> {
 public:
  explicit HeaderHandler(Tensors& tensors) : tensors_(tensors) {}

  bool Key(const char* start, rapidjson::SizeType size, bool /*copy*/) {
    const absl::string_view text = absl::StripAsciiWhitespace({start, size});
    if (depth_ == kField) field_ = Excerpt(text);
    if (depth_ != kName) return true;
    name_ = Excerpt(text, kLongestTensorName);
    return text.size() <= kLongestTensorName ||
           Fail(absl::StrCat("has a name of more than ", kLongestTensorName, " bytes"));
  }

  // Takes a value that is neither a tensor nor one of its sizes.
  bool Default() { return ((depth_ > kName || IsInMetadata()) && !IsInShape()) || FailInvalid(); }

  bool String(const char* start, rapidjson::SizeType size, bool /*copy*/) {
    if (IsAt(kField, "dtype")) tensor_.type = Excerpt(absl::StripAsciiWhitespace({start, size}));
    return Default();
  }

  bool Uint(unsigned size) {
    if (!IsInShape()) return Default();
    tensor_.shape.push_back(size);
    return tensor_.shape.size() <= kMostDimensions ||
           Fail(absl::StrCat("has more than ", kMostDimensions, " dimensions"));
  }

  bool StartObject() {
    if (IsInShape()) return FailInvalid();
    return ++depth_ <= kDeepestJson ||
           Fail(absl::StrCat("is nested deeper than the limit of ", kDeepestJson));
  }

  bool StartArray() {
    has_shape_ |= IsAt(kField, "shape");
    return Default() && StartObject();
  }

  bool EndObject(rapidjson::SizeType /*members*/) {
    if (--depth_ != kName || IsInMetadata()) return true;
    if (tensor_.type.empty() || !std::exchange(has_shape_, false)) return FailInvalid();
    tensors_[name_] = std::exchange(tensor_, {});
    if (tensors_.size() > kMostTensors) {
      status_ = absl::ResourceExhaustedError(
          absl::StrCat("there are more than ", kMostTensors, " tensors"));
    }
    return status_.ok();
  }

  bool EndArray(rapidjson::SizeType /*elements*/) { return --depth_ >= 0; }

  const absl::Status& status() const { return status_; }

 private:
  // The depths of the tensors' names, and of their fields.
  static constexpr int kName = 1;
  static constexpr int kField = 2;

  bool IsInMetadata() const { return name_ == "__metadata__"; }
  bool IsAt(int depth, absl::string_view field) const {
    return depth_ == depth && field_ == field && !IsInMetadata();
  }
  bool IsInShape() const { return IsAt(kField + 1, "shape"); }

  bool Fail(absl::string_view fault) {
    status_ = absl::InvalidArgumentError(depth_ == 0 ? "its header is no JSON object"
                                                     : absl::StrCat(Excerpt(name_), " ", fault));
    return false;
  }
  bool FailInvalid() { return Fail("has no valid dtype and shape"); }

  Tensors& tensors_;
  int depth_ = 0;
  std::string name_, field_;
  Tensor tensor_;
  bool has_shape_ = false;
  absl::Status status_;
};
// NOLINTEND(bugprone-derived-method-shadowing-base-method)

absl::Status ReadHeader(const std::string& path, Tensors& tensors) {
  std::ifstream file(path, std::ios::binary);
  if (!file) return ErrnoError(absl::StatusCode::kInvalidArgument, "cannot read it");
  uint64_t bytes = 0;  // Little-endian, as every supported processor is.
  file.read(reinterpret_cast<char*>(&bytes), sizeof bytes);
  if (!file || bytes > kMaxHeaderBytes) {
    return absl::InvalidArgumentError(
        absl::StrCat("it does not start with a safetensors header of at most ", kMaxHeaderBytes,
                     " bytes; it may be a Git LFS pointer, whose weights have not been pulled"));
  }
  std::string header(bytes, '\0');
  if (!file.read(header.data(), std::ssize(header))) {
    return absl::InvalidArgumentError("it ends inside its header");
  }
  HeaderHandler handler(tensors);
  rapidjson::StringStream stream(header.c_str());
  const rapidjson::ParseResult result = rapidjson::Reader().Parse(stream, handler);
  if (!result.IsError() || !handler.status().ok()) return handler.status();
  return absl::InvalidArgumentError(
      absl::StrCat("its header is bad JSON: ", rapidjson::GetParseError_En(result.Code())));
}

absl::StatusOr<std::vector<std::string>> IndexedFiles(const std::filesystem::path& index) {
  TT_ASSIGN_OR_RETURN(const JsonDocument document, ReadJsonObject(index, kMaxIndexBytes));
  const Json* places = Member(document.get(), "weight_map");
  if (places == nullptr || !places->IsObject()) {
    return absl::InvalidArgumentError(index.string() + " has no weight_map");
  }
  std::set<std::string> files;
  for (const auto& [tensor, file] : places->GetObject()) {
    files.insert(index.parent_path() /
                 std::filesystem::path(std::string(TextOf(&file))).filename());
  }
  return std::vector(files.begin(), files.end());
}

// Some shards alone would give too few experts, and so too many tokens for each.
absl::StatusOr<std::vector<std::string>> WithAllShards(std::vector<std::string> files) {
  static const RE2 shard(R"(-of-(\d+)\.safetensors$)");
  for (const std::string& file : files) {
    if (int64_t count = 0; RE2::PartialMatch(file, shard, &count) && count > std::ssize(files)) {
      return absl::InvalidArgumentError(absl::StrCat(
          file, " is one of ", count, " shards; give a folder with all of them, or config.json"));
    }
  }
  return files;
}

absl::StatusOr<std::vector<std::string>> FilesInFolder(const std::string& folder) {
  std::vector<std::string> files;
  std::vector<std::string> indexes;
  std::error_code error;
  for (std::filesystem::directory_iterator entry(folder, error), end; entry != end;
       entry.increment(error)) {
    const std::string path = entry->path();
    if (entry->path().filename() == "adapter_model.safetensors") continue;
    if (absl::EndsWithIgnoreCase(path, ".safetensors")) files.push_back(path);
    if (absl::EndsWithIgnoreCase(path, ".safetensors.index.json")) indexes.push_back(path);
  }
  if (error) return absl::InvalidArgumentError("cannot read " + folder + ": " + error.message());
  // A folder may also hold the same weights under other names.
  const auto is_usual = [](const std::string& path) {
    return absl::EndsWith(path, "/model.safetensors") ||
           absl::EndsWith(path, "/model.safetensors.index.json");
  };
  if (const auto usual = std::ranges::find_if(files, is_usual); usual != files.end()) {
    return std::vector{*usual};
  }
  if (std::ranges::any_of(indexes, is_usual)) std::erase_if(indexes, std::not_fn(is_usual));
  if (!files.empty() && indexes.size() > 1) {
    return absl::InvalidArgumentError(folder + " has the indexes of several checkpoints");
  }
  if (!files.empty() && indexes.size() == 1) return IndexedFiles(indexes.front());
  std::ranges::sort(files);
  return WithAllShards(std::move(files));
}

}  // namespace

absl::StatusOr<std::vector<std::string>> CheckpointFiles(const std::string& path) {
  if (absl::EndsWithIgnoreCase(path, ".safetensors")) return WithAllShards({path});
  if (absl::EndsWithIgnoreCase(path, ".safetensors.index.json")) return IndexedFiles(path);
  if (std::error_code ignored; std::filesystem::is_directory(path, ignored))
    return FilesInFolder(path);
  return std::vector<std::string>();
}

absl::StatusOr<Tensors> ReadTensors(const std::vector<std::string>& files) {
  Tensors tensors;
  for (const std::string& file : files) {
    TT_RETURN_IF_ERROR(WithContext(file, ReadHeader(file, tensors)));
  }
  return tensors;
}

}  // namespace tiletune::workload
