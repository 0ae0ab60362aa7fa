#include "base/core_waits.h"

#include <fcntl.h>

#include <array>
#include <cstdlib>
#include <filesystem>

#include "absl/strings/str_cat.h"

namespace tiletune {

CoreWaits::CoreWaits(pid_t pid) {
  std::error_code error;
  for (std::filesystem::directory_iterator thread(absl::StrCat("/proc/", pid, "/task"), error);
       !error && thread != end(thread); thread.increment(error)) {
    files_.emplace_back(open((thread->path() / "schedstat").c_str(), O_RDONLY | O_CLOEXEC));
  }
}

double CoreWaits::Seconds() const {
  double nanoseconds = 0;
  for (const UniqueFd& file : files_) {
    // The file holds the time spent running, the time spent waiting, and a count.
    std::array<char, 80> text{};
    if (pread(file.get(), text.data(), text.size() - 1, 0) <= 0) continue;
    char* waiting = nullptr;
    std::strtoull(text.data(), &waiting, 10);
    nanoseconds += static_cast<double>(std::strtoull(waiting, nullptr, 10));
  }
  return nanoseconds * 1e-9;
}

}  // namespace tiletune
