// The CPython in another process: any version from 3.11 to 3.15, whichever laptime was built for.
#pragma once

#include <map>
#include <memory>
#include <variant>

#include "collect/sampler/raw_tables.h"
#include "collect/stacks/code_cache.h"

namespace laptime::inline collect::inline stacks {

// Why a process's memory holds no interpreter that can be read.
struct NoInterpreter {
  // In words, such as "Python 3.16.0". Empty if it is no CPython at all.
  std::string unsupported;
};

// Where the program and any libpython begin, from /proc/PID/maps. The program comes first.
std::vector<Address> interpreter_candidates(std::string_view maps, std::string_view program);

class Interpreter {
 public:
  // The memory must outlast it.
  static std::variant<NoInterpreter, std::unique_ptr<Interpreter>> find(RemoteMemory& memory,
                                                                        std::span<const Address> candidates);
  Interpreter(const PythonObjects& objects, Address runtime, Address version, Address code)
      : objects_(objects), runtime_(runtime), version_(version), code_(code), snapshot_(objects.memory()) {}

  const PythonObjects& objects() const { return objects_; }
  // An address in its machine code.
  Address code() const { return code_; }
  // False after the process has ended, or has become another program.
  bool is_there() const;

  // The states by the ids that their threads know themselves by. Empty if a thread came or went just then.
  std::optional<std::map<pid_t, Address>> threads();

  struct Stack {
    std::vector<LocatedFrame> frames;  // innermost first, and valid until the next stack is read
    bool is_torn = false;
    bool is_cut = false;  // it lacks its outer frames
  };
  Stack read_stack(PythonThread& thread);
  // Where native frames lie between those of the stack, which the thread must still have.
  std::vector<StackSegment> segments_of(const PythonThread& thread, const Stack& stack) const;

  // That of its threading.Thread, if it has one.
  std::optional<std::string> thread_name(const Stack& stack) const;
  // One of the first local variables, which are the function's arguments.
  Address local(const LocatedFrame& frame, std::size_t index) const;
  // 0 unless it has been imported.
  Address module(std::string_view name) const;

 private:
  PythonObjects objects_;
  Address runtime_;
  Address version_;
  Address code_;
  Address main_interpreter_ = 0;
  PageSnapshot snapshot_;
  std::vector<Address> pages_of_threads_;
  CodeCache codes_;
};

}  // namespace laptime::inline collect::inline stacks
