// How the double of the stock operator finds its tiling. No code is shared with tiletune.
#pragma once

#include <array>
#include <cstdint>
#include <cstdlib>
#include <cstring>
#include <fstream>
#include <map>
#include <regex>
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

// Returns an operator's entries by id. The number of entries is logged to the file "banks".
inline std::map<int64_t, Fields> ReadBank(const std::string& op) {
  std::map<int64_t, Fields> bank;
  const char* folder = std::getenv("TUNE_BANK_PATH");
  std::ifstream file(std::string(folder == nullptr ? "" : folder) +
                     "/Ascend910B1/unified_bank/Ascend910B1_4_AiCore_" + op + "_runtime_kb.json");
  const std::regex number(R"re("(\w+)":(\d+))re");
  for (std::string line; std::getline(file, line);) {
    Fields fields;
    for (std::sregex_iterator it(line.begin(), line.end(), number), end; it != end; ++it) {
      fields[(*it)[1]] = std::stoll((*it)[2]);
    }
    bank[fields["id"]] = fields;
  }
  std::ofstream(TestFile("banks"), std::ios::app) << bank.size() << '\n';
  return bank;
}

}  // namespace tiletune::fake
