#pragma once

#include "collect/stacks/ipython_cells.h"

namespace laptime::inline collect::inline stacks {

// Another process that may run Python. It may exec, fork or end at any moment.
class PythonProcess {
 public:
  explicit PythonProcess(pid_t pid) : pid_(pid), memory_(pid) {}

  enum class Access : std::uint8_t { kReadable, kGone, kDenied, kNotPython, kUnsupported };
  // Looks for its interpreter anew.
  Access open();
  void borrow(FileDescriptor memory) { memory_.borrow(std::move(memory)); }

  pid_t pid() const { return pid_; }
  // Null unless it was readable.
  Interpreter* interpreter() const { return interpreter_.get(); }
  // Such as "Python 3.16.0".
  const std::string& unsupported() const { return unsupported_; }

  // The rest needs an interpreter.

  // The states by the threads' ids in our pid namespace. Empty if they could not be read just then.
  std::optional<std::map<pid_t, Address>> threads();

  struct Stack : Interpreter::Stack {
    std::string_view cell_file;  // empty unless it runs a cell
  };
  Stack read_stack(PythonThread& thread);

  // Of a cell, or of a file as the process sees it.
  std::optional<SourceText> source_of(const std::string& file) const;
  std::vector<std::string> recent_cell_files() const { return cells_.recent_files(*interpreter_); }
  // The way to that file from here, which differs for a container.
  std::string path_to(std::string_view file) const;

 private:
  void map_thread_ids(const std::map<pid_t, Address>& states);

  pid_t pid_;
  ProcessMemory memory_;
  std::unique_ptr<Interpreter> interpreter_;
  std::string unsupported_;
  IPythonCells cells_;
  std::map<pid_t, pid_t> our_ids_;  // by those that the threads know themselves by; 0 if it is gone
};

}  // namespace laptime::inline collect::inline stacks
