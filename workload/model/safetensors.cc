#include "workload/model/safetensors.h"

#include <algorithm>
#include <filesystem>
#include <fstream>
#include <set>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "base/parse.h"
#include "base/printable.h"
#include "base/status_macros.h"
#include "base/system.h"
#include "re2/re2.h"
#include "workload/model/json_file.h"

namespace tiletune::workload {
namespace {

// The format's own limit.
constexpr uint64_t kMaxHeaderBytes = 100'000'000;
// An index has a line for each tensor. The largest models have about 300,000, with their scales.
constexpr size_t kMaxIndexBytes = size_t{128} << 20;
constexpr size_t kMostTensors = 1'000'000;
constexpr size_t kLongestName = 200;

absl::Status AddTensors(const Json& header, Tensors& tensors) {
  for (const auto& [key, entry] : header.GetObject()) {
    const std::string name(TextOf(&key));
    if (name == "__metadata__") continue;
    const Json* shape = Member(&entry, "shape");
    Tensor tensor = {.type = std::string(TextOf(Member(&entry, "dtype")))};
    if (tensor.type.empty() || shape == nullptr || !shape->IsArray() ||
        !std::all_of(shape->Begin(), shape->End(),
                     [](const Json& size) { return size.IsUint(); })) {
      return absl::InvalidArgumentError(Excerpt(name, kLongestName) +
                                        " has no valid dtype and shape");
    }
    for (const Json& size : shape->GetArray()) tensor.shape.push_back(size.GetUint());
    tensors[name] = std::move(tensor);
    if (tensors.size() > kMostTensors) {
      return absl::ResourceExhaustedError(
          absl::StrCat("there are more than ", kMostTensors, " tensors"));
    }
  }
  return absl::OkStatus();
}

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
  TT_ASSIGN_OR_RETURN(const JsonDocument document, ParseJsonObject(header));
  return AddTensors(*document, tensors);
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
