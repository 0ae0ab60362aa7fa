// The daemon's log, on standard error. Only log.cc includes spdlog, which is slow to compile.
#pragma once

#include <string>
#include <utility>
#include <variant>
#include <vector>

namespace tiletune {

// Sets up the log. `level` is one of spdlog's level names, such as "info", "warning" or "off".
void StartLogging(const std::string& level, bool json);

// Named values that repeat what a log message says, and become members of the message's JSON line.
using LogFields = std::vector<std::pair<const char*, std::variant<std::string, double>>>;

void LogInfo(const std::string& message, const LogFields& fields = {});
void LogWarning(const std::string& message, const LogFields& fields = {});

}  // namespace tiletune
