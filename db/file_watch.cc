#include "db/file_watch.h"

#include <unistd.h>

#include <filesystem>

namespace tiletune::db {

FileWatch::FileWatch(int fd, const std::string& path) : fd_(fd) {
  std::error_code ignored;
  path_ = std::filesystem::weakly_canonical(path, ignored);
  Note();
}

void FileWatch::Note() {
  fstat(fd_, &file_);
  header_ = ReadHeader();
  struct stat log = {};
  log_inode_ = stat((path_ + "-wal").c_str(), &log) == 0 ? log.st_ino : 0;
}

FileWatch::Change FileWatch::Look() const {
  struct stat now = {};
  if (stat(path_.c_str(), &now) != 0 || now.st_ino != file_.st_ino || now.st_dev != file_.st_dev)
    return Change::kMoved;
  // With a write-ahead log, only our own checkpoints write to the database. Without one, commands
  // that log their misses do too, and SQLite itself notices any change.
  if (log_inode_ == 0) return Change::kNone;
  if (now.st_size != file_.st_size || ReadHeader() != header_) return Change::kOverwritten;
  return LogIsOurs() ? Change::kNone : Change::kMoved;
}

void FileWatch::RemoveLog() const {
  if (!LogIsOurs()) return;
  unlink((path_ + "-wal").c_str());
  unlink((path_ + "-shm").c_str());
}

std::array<char, 100> FileWatch::ReadHeader() const {
  std::array<char, 100> header{};
  if (pread(fd_, header.data(), header.size(), 0) < 0) header.fill(0);
  return header;
}

bool FileWatch::LogIsOurs() const {
  struct stat log = {};
  return stat((path_ + "-wal").c_str(), &log) == 0 && log.st_ino == log_inode_;
}

}  // namespace tiletune::db
