#include "server/monitor/log.h"

#include "base/printable.h"
#include "rapidjson/stringbuffer.h"
#include "rapidjson/writer.h"
#include "spdlog/sinks/stdout_sinks.h"
#include "spdlog/spdlog.h"

namespace tiletune {
namespace {

bool as_json = false;

void Log(spdlog::level::level_enum level, const std::string& message, const LogFields& fields) {
  if (!as_json) return spdlog::log(level, "{}", Printable(message));
  rapidjson::StringBuffer buffer;
  rapidjson::Writer<rapidjson::StringBuffer> writer(buffer);
  writer.StartObject();
  writer.Key("message");
  writer.String(message.c_str());
  for (const auto& [name, value] : fields) {
    writer.Key(name);
    const std::string* text = std::get_if<std::string>(&value);
    const std::string number = text != nullptr ? "" : fmt::format("{}", std::get<double>(value));
    text != nullptr ? writer.String(text->c_str())
                    : writer.RawValue(number.data(), number.size(), rapidjson::kNumberType);
  }
  writer.EndObject();
  // The opening brace is skipped, because spdlog's pattern has already opened the JSON object.
  spdlog::log(level, "{}", buffer.GetString() + 1);
}

}  // namespace

void StartLogging(const std::string& level, bool json) {
  as_json = json;
  spdlog::set_default_logger(spdlog::stderr_logger_mt("tiletuned"));
  spdlog::set_pattern(json ? R"({"time":"%Y-%m-%dT%H:%M:%S.%e%z","level":"%l",%v)"
                           : "%Y-%m-%dT%H:%M:%S.%e%z %l %v");
  spdlog::set_level(spdlog::level::from_str(level));
}

void LogInfo(const std::string& message, const LogFields& fields) {
  Log(spdlog::level::info, message, fields);
}

void LogWarning(const std::string& message, const LogFields& fields) {
  Log(spdlog::level::warn, message, fields);
}

}  // namespace tiletune
