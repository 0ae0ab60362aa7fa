#include "server/doctor/anonymous.h"

#include <pwd.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cstdlib>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "base/system.h"

namespace tiletune {
namespace {

bool IsWordAt(absl::string_view text, size_t at, absl::string_view word) {
  const size_t end = at + word.size();
  return !word.empty() && absl::StartsWithIgnoreCase(text.substr(at), word) &&
         (at == 0 || !absl::ascii_isalnum(text[at - 1]) || !absl::ascii_isalnum(word.front())) &&
         (end == text.size() || !absl::ascii_isalnum(text[end]));
}

}  // namespace

PrivateNames PrivateNames::OfThisProcess() {
  const auto variable = [](const char* name) {
    return std::string(absl::NullSafeStringView(std::getenv(name)));
  };
  PrivateNames names = {.home = variable("HOME"),
                        .host = HostName(),
                        .users = {variable("USER"), variable("LOGNAME"), variable("SUDO_USER")}};
  passwd entry = {};
  passwd* found = nullptr;
  std::array<char, 4096> buffer{};
  getpwuid_r(getuid(), &entry, buffer.data(), buffer.size(), &found);
  if (found != nullptr) names.users.emplace_back(found->pw_name);
  return names;
}

std::string PrivateNames::Hide(absl::string_view text) const {
  constexpr absl::string_view kHomes = "/home/";
  std::vector<std::pair<std::string, const char*>> hidden = {
      {home.size() > 1 ? home : "", "~"}, {host, "HOST"}, {host.substr(0, host.find('.')), "HOST"}};
  for (const std::string& user : users) hidden.emplace_back(user, "USER");
  std::string result;
  for (size_t at = 0; at < text.size();) {
    const auto name = std::ranges::find_if(
        hidden, [&](const auto& pair) { return IsWordAt(text, at, pair.first); });
    if (name != hidden.end()) {
      result += name->second;
      at += name->first.size();
    } else if (absl::StartsWith(text.substr(at), kHomes)) {
      result += "/home/USER";
      at = std::min(text.find_first_of("/ ", at + kHomes.size()), text.size());
    } else {
      result += text[at++];
    }
  }
  return result;
}

}  // namespace tiletune
