#include "server/log.h"

#include "spdlog/sinks/stdout_sinks.h"
#include "spdlog/spdlog.h"

namespace tiletune {

void StartLogging(const std::string& level) {
  spdlog::set_default_logger(spdlog::stderr_logger_mt("tiletuned"));
  spdlog::set_pattern("%Y-%m-%dT%H:%M:%S.%e%z %l %v");
  spdlog::set_level(spdlog::level::from_str(level));
}

void LogInfo(const std::string& message) { spdlog::info(message); }
void LogWarning(const std::string& message) { spdlog::warn(message); }

}  // namespace tiletune
