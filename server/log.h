// The daemon's log, on standard error. Only log.cc includes spdlog, which is slow to compile.
#pragma once

#include <string>

namespace tiletune {

// `level` is one of spdlog's names, such as "info", "warning" or "off".
void StartLogging(const std::string& level);

void LogInfo(const std::string& message);
void LogWarning(const std::string& message);

}  // namespace tiletune
