// A cell's file has a made-up name, and exists only in the kernel's memory. This reads its number and its code from
// there, so it also serves kernels that know nothing of laptime.
#pragma once

#include "collect/stacks/interpreter.h"

namespace laptime::inline collect::inline stacks {

inline constexpr std::size_t kLargestSourceFile = std::size_t{1} << 20;

struct SourceText {
  std::optional<std::string> cell;  // such as "In[3]"
  std::string code;
};

class IPythonCells {
 public:
  // Gives the file of the cell that the stack runs, or nothing. It also moves the lines of a `%%time` cell, which have
  // no file, into one that `find` knows.
  std::string_view follow(const Interpreter& interpreter, const Interpreter::Stack& stack);

  // Empty unless the file is a cell's. These two need a stack that has run one.
  std::optional<SourceText> find(const Interpreter& interpreter, const std::string& file) const;
  // The newest first.
  std::vector<std::string> recent_files(const Interpreter& interpreter) const;

 private:
  PythonObjects::Entries numbers_by_file(const Interpreter& interpreter) const;
  void adopt_timed_body(const Interpreter& interpreter, std::span<const LocatedFrame> inner, const LocatedFrame& magic,
                        const std::string& cell_file);

  Address shell_ = 0;
  std::string timed_file_;
  std::string timed_code_;
};

}  // namespace laptime::inline collect::inline stacks
