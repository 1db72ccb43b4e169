// Finds where in the program's Python an allocation comes from. Not thread-safe.
//
// A stack is named at once, since a cell's statement may be gone before the profile's thread would look. That is slow,
// so a site is kept under a fingerprint of its frames, and a known one costs a walk over them and one look-up.
#pragma once

#include <functional>
#include <map>
#include <memory>
#include <tuple>
#include <unordered_map>
#include <utility>
#include <vector>

#include "collect/sampler/script_stacks.h"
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
  StackPrint print;  // without a value if the stack is another thread's
};

class AllocationSites {
 public:
  // Ids count up from 1, so these are in their order. A site lists its lines, the innermost first.
  struct News {
    std::vector<SourceLine> lines;
    std::vector<std::vector<std::uint32_t>> sites;
  };

  // Make it on the thread that begins the profile.
  AllocationSites(std::unique_ptr<ScriptStacks> scripts, PrintStack print_stack)
      : scripts_(std::move(scripts)), print_stack_(std::move(print_stack)), first_thread_(scripts_->this_thread()) {}

  const ScriptStacks& scripts() const { return *scripts_; }
  // The calling thread's or, if that runs no Python, the site of the thread that it works for.
  Site here(Address caller, Nanos now);
  News take_news() { return std::exchange(news_, {}); }

 private:
  Site read(Address thread, Nanos now);
  std::uint32_t number_of(SourceLine& line);

  std::unique_ptr<ScriptStacks> scripts_;
  PrintStack print_stack_;
  Address first_thread_;
  PageReader memory_;
  std::array<CodeAddress, kDeepestStack> addresses_;
  std::unordered_map<std::uint64_t, Site> by_print_;
  std::unordered_map<std::uint64_t, SiteId> by_lines_;
  std::map<std::tuple<std::string, std::string, std::int64_t>, std::uint32_t> line_numbers_;
  std::vector<ModelActivity> activities_{ModelActivity::kNone};  // by line
  News news_;
};

}  // namespace laptime::inline collect::inline memory
