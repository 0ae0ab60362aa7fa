#pragma once

#include <sys/stat.h>

#include <array>
#include <string>

namespace tiletune::db {

// Notices that a database is no longer the file at its path. SQLite would go on writing to the old
// file, and whatever it wrote would be gone after a restart.
class FileWatch {
 public:
  enum class Change {
    kNone,
    kMoved,        // The path, or that of the write-ahead log, names another file or none.
    kOverwritten,  // The file is the same one, but something else has written to it.
  };

  // `fd` is the open database, and must outlive this object.
  FileWatch(int fd, const std::string& path);

  // Takes the files' present state as the right one, as after a write of our own.
  void Note();

  Change Look() const;

  // Removes the write-ahead log and its index if they are still ours, so that SQLite does not apply
  // them to a file that has taken the database's place.
  void RemoveLog() const;

 private:
  std::array<char, 100> ReadHeader() const;
  bool LogIsOurs() const;

  int fd_;
  // The database's path with links resolved, which is the path that SQLite names the log after.
  std::string path_;
  struct stat file_ = {};
  std::array<char, 100> header_{};
  ino_t log_inode_ = 0;  // The write-ahead log's inode, or 0 while there is no log.
};

}  // namespace tiletune::db
