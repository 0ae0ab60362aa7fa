#include "kernels/ascend/stock/aclnn.h"

#include <algorithm>
#include <cstdlib>

#include "absl/strings/str_cat.h"
#include "base/files.h"
#include "base/shared_library.h"
#include "base/status_macros.h"

namespace tiletune::ascend {
namespace {

namespace fs = std::filesystem;

// CANN 9 divides the operators among several libraries, and libopapi_nn.so, which has the matmuls,
// needs the symbols of libopapi_math.so.
absl::StatusOr<SharedLibrary> OpenOperators(const fs::path& folder) {
  std::error_code ignored;
  if (fs::exists(folder / "libopapi_nn.so", ignored)) {
    TT_RETURN_IF_ERROR(SharedLibrary::Open(folder / "libopapi_math.so", RTLD_GLOBAL).status());
    return SharedLibrary::Open(folder / "libopapi_nn.so");
  }
  if (fs::exists(folder / "libopapi.so", ignored)) {
    return SharedLibrary::Open(folder / "libopapi.so");
  }
  return absl::NotFoundError(absl::StrCat(
      "CANN's operator package is not installed: there is no libopapi_nn.so or libopapi.so in ",
      folder.string()));
}

}  // namespace

absl::StatusOr<Aclnn> Aclnn::Load(const Toolkit& toolkit) {
  TT_ASSIGN_OR_RETURN(const SharedLibrary operators, OpenOperators(toolkit.libraries()));
  TT_ASSIGN_OR_RETURN(const SharedLibrary base,
                      SharedLibrary::Open(toolkit.libraries() / "libnnopbase.so"));
  Aclnn aclnn = {.operators = operators};
  absl::Status status;
#define TILETUNE_FIND(name) status.Update(base.Find(#name, aclnn.name))
  TILETUNE_FIND(aclCreateTensor);
  TILETUNE_FIND(aclDestroyTensor);
  TILETUNE_FIND(aclCreateScalar);
  TILETUNE_FIND(aclDestroyScalar);
#undef TILETUNE_FIND
  TT_RETURN_IF_ERROR(status);
  if (base.Find("aclDestroyAclOpExecutor", aclnn.aclDestroyAclOpExecutor).ok())
    base.Find("aclSetAclOpExecutorRepeatable", aclnn.aclSetAclOpExecutorRepeatable).IgnoreError();
  return aclnn;
}

absl::Status UsePrivateBank(const fs::path& folder, const std::string& file,
                            std::span<const std::string> entries) {
  // The toolkit caches the entries that it has looked up, so its cache must start empty too.
  const fs::path bank = folder / "bank";
  const fs::path cache = folder / "cache";
  std::error_code error;
  fs::remove_all(folder, error);
  if (!error) fs::create_directories(cache, error);
  if (!error) fs::create_directories((bank / file).parent_path(), error);
  if (error) {
    return absl::FailedPreconditionError(
        absl::StrCat("cannot make a private bank in ", folder.string(), ": ", error.message()));
  }
  std::string text;
  for (const std::string& entry : entries) absl::StrAppend(&text, entry, "\n");
  if (!entries.empty()) TT_RETURN_IF_ERROR(ReplaceFile(bank / file, text));
  setenv("TUNE_BANK_PATH", bank.c_str(), 1);
  setenv("ASCEND_CACHE_PATH", cache.c_str(), 1);
  return absl::OkStatus();
}

}  // namespace tiletune::ascend
