#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "base/mapped_file.h"
#include "recording/block.h"

namespace laptime {

using Losses = std::map<std::string, std::int64_t>;

// What one writer's file held when it was opened.
class Stream {
 public:
  // Adds what is damaged to `lost`. Throws if the format is newer than ours.
  Stream(const std::string& path, Losses& lost);

  // Has no role if the file is cut before its first chunk.
  const WriterInfo& writer() const { return writer_; }
  // In the order written.
  std::span<const Block> blocks(std::string_view table) const;
  // Of all schemas that the table has had, in the order of their first use.
  std::vector<Column> columns(std::string_view table) const;
  bool has_column(std::string_view table, std::string_view column) const;

  const std::string& name() const { return name_; }
  std::int64_t size() const { return std::ssize(file_.bytes()); }
  std::int64_t cut_bytes() const { return cut_bytes_; }
  Nanos modified() const { return file_.modified(); }
  // The time of the last row, on the writer's clock.
  Nanos latest() const;
  bool closed() const;
  // Rows may be missing for another reason than the writer's death.
  bool has_gaps() const { return has_gaps_; }

  void release_pages() const { file_.release_pages(); }
  // For a process that turns out to have only launched the real ranks.
  void forget_rank() { writer_.rank.reset(); }

 private:
  bool define(std::string_view payload);
  // Returns how many of the blocks can't be read.
  std::int64_t adopt(std::uint64_t schema_id, std::vector<Block> blocks);

  std::string name_;
  MappedFile file_;
  std::int64_t cut_bytes_ = 0;
  bool has_gaps_ = false;
  WriterInfo writer_;
  std::map<std::uint64_t, Schema> schemas_;
  std::map<std::string, std::vector<Block>, std::less<>> tables_;
};

}  // namespace laptime
