// The daemon's log, on standard error. Only log.cc includes spdlog, which is slow to compile.
#pragma once

#include <string>
#include <utility>
#include <variant>
#include <vector>

namespace tiletune {

// `level` is one of spdlog's names, such as "info", "warning" or "off".
void StartLogging(const std::string& level, bool json);

// They repeat what the message says, as members of its JSON line.
using LogFields = std::vector<std::pair<const char*, std::variant<std::string, double>>>;

void LogInfo(const std::string& message, const LogFields& fields = {});
void LogWarning(const std::string& message, const LogFields& fields = {});

}  // namespace tiletune
