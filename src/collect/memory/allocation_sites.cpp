#include "collect/memory/allocation_sites.h"

#include "base/random.h"
#include "base/text.h"

namespace laptime::inline collect::inline memory {
namespace {

constexpr std::size_t kMostPrints = 20'000;
// Past it, allocations at new sites are on no line.
constexpr std::size_t kMostSites = 500'000;

ModelActivity activity_of(const SourceLine& line) {
  const std::string_view file = line.file;
  if (file.ends_with("/transformers/cache_utils.py") || holds_any(line.function, {"KVCache.", "KvCache."}))
    return ModelActivity::kCache;
  if (file.ends_with("/torch/nn/modules/module.py") && line.function.ends_with("_call_impl"))
    return ModelActivity::kForward;
  if (holds_any(file, {"/torch/autograd/"}) && lists("backward grad _engine_run_backward", line.function))
    return ModelActivity::kBackward;
  return holds_any(file, {"/torch/optim/"}) ? ModelActivity::kOptimizer : ModelActivity::kNone;
}

}  // namespace

AllocationSites::AllocationSites(std::unique_ptr<ScriptStacks> scripts, PrintStack print_stack, CodeFolders folders,
                                 bool is_worker)
    : scripts_(std::move(scripts)),
      print_stack_(std::move(print_stack)),
      is_worker_(is_worker),
      first_thread_(scripts_->this_thread()),
      authors_([this](std::string_view text) { return texts_.add(text); }, std::move(folders)) {}

std::uint32_t AllocationSites::number_of(SourceLine& line) {
  if (line.memo != 0) return line.memo;
  const auto [entry, is_new] =
      line_numbers_.try_emplace({line.function, line.file, line.line}, static_cast<std::uint32_t>(lines_.size()));
  if (is_new) {
    SourceLine copy = news_.lines.emplace_back(line);
    lines_.push_back({activity_of(line), authors_.author_of(std::array{authors_.number_of(copy, is_worker_)})});
  }
  return line.memo = entry->second;
}

AllocationSites::Stack AllocationSites::read(Address thread, Nanos now) {
  using enum StackTable::Author;
  const StackHead head = scripts_->read(thread, memory_, addresses_);
  Stack stack{.layer = head.layer};
  stack.lines.reserve(head.depth);
  for (const CodeAddress& address : std::span(addresses_).first(head.depth)) {
    SourceLine* found = scripts_->locate(address, now);
    if (found == nullptr) continue;
    const std::uint32_t number = stack.lines.emplace_back(number_of(*found));
    const Line& line = lines_[number];
    // The innermost decides: an optimizer may call the model, and a backward pass may recompute it.
    if (stack.traits.activity == ModelActivity::kNone) stack.traits.activity = line.activity;
    if (stack.traits.author != kUser && line.author != kLibrary) stack.traits.author = line.author;
  }
  return stack;
}

AllocationSites::Stack AllocationSites::read_caller(Address own_thread, Address caller, Nanos now) {
  if (caller != 0 && caller != own_thread && caller != first_thread_) {
    if (Stack stack = read(caller, now); stack.traits.author == StackTable::Author::kUser) return stack;
  }
  return read(first_thread_, now);
}

SiteId AllocationSites::id_of(std::vector<std::uint32_t> lines) {
  std::uint64_t hash = 0;
  for (const std::uint32_t line : lines) hash = Random(hash ^ line).next();
  if (const auto known = by_lines_.find(hash); known != by_lines_.end()) return known->second;
  if (lines.empty() || by_lines_.size() >= kMostSites) return 0;
  news_.sites.push_back(std::move(lines));
  return by_lines_.emplace(hash, static_cast<SiteId>(by_lines_.size() + 1)).first->second;
}

Site AllocationSites::here(Address caller, Nanos now) {
  const Address thread = scripts_->this_thread();
  const StackPrint print = thread != 0 ? print_stack_(thread) : StackPrint();
  if (print.value == 0) {
    Stack callers = read_caller(thread, caller, now);
    return {id_of(std::move(callers.lines)), callers.traits.activity, {.layer = callers.layer}};
  }
  if (by_print_.size() >= kMostPrints) by_print_.clear();
  auto known = by_print_.find(print.value);
  if (known == by_print_.end()) known = by_print_.emplace(print.value, read(thread, now)).first;
  Stack& own = known->second;
  if (own.traits.author == StackTable::Author::kLibrary && thread != first_thread_) {
    Stack callers = read_caller(thread, caller, now);
    if (callers.traits.author == StackTable::Author::kUser) {
      callers.lines.insert(callers.lines.begin(), own.lines.begin(), own.lines.end());
      return {id_of(std::move(callers.lines)), own.traits.activity, print};
    }
  }
  if (own.id == 0) own.id = id_of(own.lines);
  return {own.id, own.traits.activity, print};
}

}  // namespace laptime::inline collect::inline memory
