// What the first bytes of a file say of it as a database. They are read without SQLite, since
// opening a database with SQLite can change the file and leave others in its folder.
#pragma once

#include <unistd.h>

#include <array>
#include <cstdint>
#include <string_view>

namespace tiletune {

// SQLite's application id of a database, "Tile" in ASCII. A backup has "TilB" until a daemon owns
// it, which is how a later backup knows that it may replace the file.
constexpr int64_t kDatabaseId = 0x54696C65;
constexpr int64_t kBackupId = 0x54696C42;

struct DatabaseHeader {
  // The layout is from https://www.sqlite.org/fileformat.html#the_database_header.
  static DatabaseHeader Read(int fd) {
    std::array<char, 100> bytes{};
    const ssize_t size = pread(fd, bytes.data(), bytes.size(), 0);
    if (!std::string_view(bytes.data(), bytes.size()).starts_with("SQLite format 3"))
      return {.is_empty = size == 0};
    const auto number_at = [&](int offset) {
      int64_t value = 0;
      for (int i = 0; i < 4; ++i) value = value << 8 | static_cast<uint8_t>(bytes[offset + i]);
      return value;
    };
    return {.is_sqlite = true, .application_id = number_at(68), .version = number_at(60)};
  }

  bool is_empty = false;
  bool is_sqlite = false;
  int64_t application_id = 0;
  int64_t version = 0;
};

}  // namespace tiletune
