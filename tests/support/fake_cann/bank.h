// A double of the vendor's bank loader. It behaves as the open one in hicann/ops-nn does, under
// common/src/op_host/bank_mgr/, and shares no code with that or with tiletune.
//
// Test files: with "no_custom_bank" it stands for a toolkit that reads no bank but its own. It logs
// the number of the user's entries to "banks", and what the vendor's would complain of to "loader".
#pragma once

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <array>
#include <cstdint>
#include <cstdlib>
#include <cstring>
#include <fstream>
#include <map>
#include <regex>
#include <stdexcept>
#include <string>

#include "tests/support/fake_cann/hooks.h"

namespace tiletune::fake {

using Fields = std::map<std::string, int64_t>;

struct [[gnu::packed]] Key {
  int64_t m, k, n;
  std::array<int64_t, 8> batches = {1, 1, 1, 1, 1, 1, 1, 1};
  std::array<float, 4> fusion = {0, 1, 1, 0};
  std::array<int32_t, 3> dtypes;
  std::array<int32_t, 3> formats = {2, 2, 2};
  bool trans_a, trans_b, bias, reserved, m_aligned, k_aligned, n_aligned;
  std::array<uint8_t, 48> more_reserved;
};
static_assert(sizeof(Key) == 183);

inline uint32_t Hash(const Key& key) {
  std::array<uint32_t, 46> words{};
  std::memcpy(words.data(), &key, 180);
  words[45] = words[44] << 24 | (words[0] & 0xFFFFFF);
  uint32_t hash = 271828;
  for (const uint32_t word : words) hash ^= word + 0x9e3779b9 + (hash << 6) + (hash >> 2);
  hash ^= sizeof(Key);
  return hash ^ (hash >> 16);
}

// One operator's entries: the toolkit's own, and those of one bank of the user's.
class Bank {
 public:
  explicit Bank(const std::string& op) {
    const std::string name =
        "/Ascend910B1/unified_bank/Ascend910B1_4_AiCore_" + op + "_runtime_kb.json";
    const std::string named = Variable("TUNE_BANK_PATH");
    const std::string cache = Variable("ASCEND_CACHE_PATH");
    const std::string home = Variable("HOME") + "/Ascend/cann/data/aoe/custom/op";
    const std::string custom = (!named.empty()   ? named
                                : !cache.empty() ? cache + "/aoe_data"
                                                 : home) +
                               name;
    const bool is_usable = OpensForWriting(custom);
    // Only in the home folder is such a file passed over. Elsewhere it ends the loading.
    if (!is_usable && access(custom.c_str(), F_OK) == 0 && !(named + cache).empty()) {
      Complain("no permission for " + custom);
      return;
    }
    built_in_ = Read(Variable("ASCEND_HOME_PATH") + "/opp/built-in/data/op" + name);
    if (is_usable && Setting("no_custom_bank") == 0) custom_ = Read(custom);
    std::ofstream(TestFile("banks"), std::ios::app) << custom_.size() << '\n';
  }

  const Fields* Find(const Key& key) const {
    for (const Entries* entries : {&custom_, &built_in_}) {
      const auto found = entries->find(Hash(key));
      if (found != entries->end() && BytesOf(found->second.first) == BytesOf(key))
        return &found->second.second;
    }
    return nullptr;
  }

 private:
  using Entries = std::map<uint32_t, std::pair<Key, Fields>>;

  static std::string Variable(const char* name) {
    const char* value = std::getenv(name);
    return value == nullptr ? "" : value;
  }

  static std::string BytesOf(const Key& key) {
    return {reinterpret_cast<const char*>(&key), sizeof(key)};
  }

  static void Complain(const std::string& text) {
    std::ofstream(TestFile("loader"), std::ios::app) << text << '\n';
  }

  // The mode stands in for a read-only mount, since tests may run as root.
  static bool OpensForWriting(const std::string& path) {
    struct stat status = {};
    return stat(path.c_str(), &status) == 0 && (status.st_mode & S_IWUSR) != 0 &&
           access(path.c_str(), R_OK | W_OK) == 0;
  }

  // Throws if a field is missing.
  static Key KeyOf(const std::map<std::string, double>& f) {
    const auto whole = [&](const std::string& name) { return static_cast<int64_t>(f.at(name)); };
    const auto code = [&](const char* name) { return static_cast<int32_t>(f.at(name)); };
    const auto real = [&](const char* name) { return static_cast<float>(f.at(name)); };
    const auto flag = [&](const char* name) { return f.at(name) != 0; };
    std::array<int64_t, 6> reserved{};
    for (int i = 0; i < 6; ++i) reserved[i] = whole("reserved_params" + std::to_string(i + 1));
    std::array<uint8_t, 48> reserved_bytes{};
    std::memcpy(reserved_bytes.data(), reserved.data(), sizeof(reserved));
    return {.m = whole("m"),
            .k = whole("k"),
            .n = whole("n"),
            .batches = {whole("batch_a1"), whole("batch_a2"), whole("batch_a3"), whole("batch_a4"),
                        whole("batch_b1"), whole("batch_b2"), whole("batch_b3"), whole("batch_b4")},
            .fusion = {real("l1_fused_num"), real("aub_double_num"), real("bub_double_num"),
                       real("fused_double_operand_num")},
            .dtypes = {code("a_dtype"), code("b_dtype"), code("out_dtype")},
            .formats = {code("a_format"), code("b_format"), code("out_format")},
            .trans_a = flag("trans_a_flag"),
            .trans_b = flag("trans_b_flag"),
            .bias = flag("bias_flag"),
            .reserved = flag("reserved_bool"),
            .m_aligned = flag("m_align_flag"),
            .k_aligned = flag("k_align_flag"),
            .n_aligned = flag("n_align_flag"),
            .more_reserved = reserved_bytes};
  }

  // A line needs an id, but is filed under the hash of its key. The first line of a hash stays.
  static Entries Read(const std::string& path) {
    static const std::regex field(R"re("(\w+)": ?(true|false|-?[\d.]+))re");
    Entries entries;
    std::ifstream file(path);
    for (std::string line; std::getline(file, line);) {
      std::map<std::string, double> values;
      for (std::sregex_iterator it(line.begin(), line.end(), field), end; it != end; ++it) {
        const std::string value = (*it)[2];
        values[(*it)[1]] = value == "true" ? 1 : std::strtod(value.c_str(), nullptr);
      }
      try {
        if (!values.contains("id") || !values.contains("version"))
          throw std::out_of_range("no id or version");
        const Key key = KeyOf(values);
        entries.try_emplace(Hash(key), key, Fields(values.begin(), values.end()));
      } catch (const std::out_of_range&) {
        Complain("cannot read " + line);
      }
    }
    return entries;
  }

  Entries built_in_, custom_;
};

}  // namespace tiletune::fake
