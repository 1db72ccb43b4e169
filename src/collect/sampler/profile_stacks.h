#pragma once

#include "collect/events/event_file.h"
#include "collect/sampler/stack_table.h"

namespace laptime::inline collect::inline sampler {

// The stack table of a profile, whose stacks are addresses in its own process, the innermost first.
class ProfileStacks {
 public:
  ProfileStacks(ScriptStacks& scripts, EventFile& texts, CodeFolders folders, bool is_worker)
      : scripts_(&scripts),
        table_([&texts](std::string_view text) { return texts.add_text(text); }, std::move(folders)),
        is_worker_(is_worker) {}

  StackTable::Found add(std::span<const CodeAddress> stack, bool is_main_thread, Nanos now) {
    return table_.add(numbers_of(stack, now), is_main_thread && !is_worker_);
  }
  StackTable::Author author_of(std::span<const CodeAddress> stack, Nanos now) {
    return table_.author_of(numbers_of(stack, now));
  }
  StackTable& table() { return table_; }

 private:
  std::span<const std::uint32_t> numbers_of(std::span<const CodeAddress> stack, Nanos now) {
    numbers_.resize(stack.size());
    for (std::size_t index = stack.size(); index-- > 0;) {
      SourceLine* line = scripts_->locate(stack[index], now);
      numbers_[index] = line != nullptr ? table_.number_of(*line, is_worker_) : 0;
    }
    return numbers_;
  }

  ScriptStacks* scripts_;
  StackTable table_;
  bool is_worker_;
  std::vector<std::uint32_t> numbers_;
};

}  // namespace laptime::inline collect::inline sampler
