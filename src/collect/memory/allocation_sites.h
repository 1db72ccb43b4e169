// Finds where in the program's Python an allocation comes from. Not thread-safe.
//
// A stack is named at once, since a cell's statement may be gone before the profile's thread would look. That is slow,
// so a stack is kept under a fingerprint of its frames, and a known one costs a walk over them and one look-up.
#pragma once

#include <functional>
#include <map>
#include <memory>
#include <tuple>
#include <unordered_map>
#include <utility>
#include <vector>

#include "collect/sampler/stack_table.h"
#include "format/memory_log.h"

namespace laptime::inline collect::inline memory {

struct StackPrint {
  std::uint64_t value = 0;  // 0 without any frame
  Address layer = 0;
};
// Of the calling thread, whose state in the interpreter it takes. It reads the frames directly.
using PrintStack = std::function<StackPrint(Address thread)>;

using SiteId = std::uint32_t;  // 0 is no Python code

struct Site {
  SiteId id = 0;
  ModelActivity activity = ModelActivity::kNone;
  StackPrint print;  // without a value if the thread has no stack of its own
};

class AllocationSites {
 public:
  // Ids count up from 1, so these are in their order. A site lists its lines, the innermost first.
  struct News {
    std::vector<SourceLine> lines;
    std::vector<std::vector<std::uint32_t>> sites;
  };

  // Make it on the thread that begins the profile.
  AllocationSites(std::unique_ptr<ScriptStacks> scripts, PrintStack print_stack, CodeFolders folders, bool is_worker);

  const ScriptStacks& scripts() const { return *scripts_; }
  bool is_worker() const { return is_worker_; }
  // A pool's thread runs none of the user's code. Its stack, if it has one, goes on top of that of the thread that it
  // works for: `caller` if that is in the user's code, or else the one that has begun the profile.
  Site here(Address caller, Nanos now);
  News take_news() { return std::exchange(news_, {}); }

 private:
  struct Line {
    ModelActivity activity = ModelActivity::kNone;
    StackTable::Author author = StackTable::Author::kLibrary;
  };
  struct Stack {
    std::vector<std::uint32_t> lines;
    Line traits;
    Address layer = 0;
    SiteId id = 0;  // once it is known to be a site by itself
  };

  Stack read(Address thread, Nanos now);
  Stack read_caller(Address own_thread, Address caller, Nanos now);
  std::uint32_t number_of(SourceLine& line);
  SiteId id_of(std::vector<std::uint32_t> lines);

  std::unique_ptr<ScriptStacks> scripts_;
  PrintStack print_stack_;
  bool is_worker_;
  Address first_thread_;
  TextPool texts_;
  StackTable authors_;  // only to tell whose a line is
  PageReader memory_;
  std::array<CodeAddress, kDeepestStack> addresses_;
  std::unordered_map<std::uint64_t, Stack> by_print_;
  std::unordered_map<std::uint64_t, SiteId> by_lines_;
  std::map<std::tuple<std::string, std::string, std::int64_t>, std::uint32_t> line_numbers_;
  std::vector<Line> lines_{1};
  News news_;
};

}  // namespace laptime::inline collect::inline memory
