#include "collect/memory/allocation_sites.h"

#include "base/random.h"
#include "base/text.h"

namespace laptime::inline collect::inline memory {
namespace {

constexpr std::size_t kMostPrints = 50'000;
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

std::uint32_t AllocationSites::number_of(SourceLine& line) {
  if (line.memo != 0) return line.memo;
  const auto [entry, is_new] =
      line_numbers_.try_emplace({line.function, line.file, line.line}, static_cast<std::uint32_t>(activities_.size()));
  if (is_new) {
    activities_.push_back(activity_of(line));
    news_.lines.push_back(line);
  }
  return line.memo = entry->second;
}

Site AllocationSites::read(Address thread, Nanos now) {
  const StackHead head = scripts_->read(thread, memory_, addresses_);
  Site site{.print = {.layer = head.layer}};
  if (by_lines_.size() >= kMostSites) return site;
  std::vector<std::uint32_t> lines;
  lines.reserve(head.depth);
  std::uint64_t hash = 0;
  for (const CodeAddress& address : std::span(addresses_).first(head.depth)) {
    SourceLine* line = scripts_->locate(address, now);
    if (line == nullptr) continue;
    hash = Random(hash ^ lines.emplace_back(number_of(*line))).next();
    // The innermost decides: an optimizer may call the model, and a backward pass may recompute it.
    if (site.activity == ModelActivity::kNone) site.activity = activities_[lines.back()];
  }
  if (lines.empty()) return site;
  const auto [entry, is_new] = by_lines_.try_emplace(hash, static_cast<SiteId>(by_lines_.size() + 1));
  if (is_new) news_.sites.push_back(std::move(lines));
  site.id = entry->second;
  return site;
}

Site AllocationSites::here(Address caller, Nanos now) {
  const Address thread = scripts_->this_thread();
  const StackPrint print = thread != 0 ? print_stack_(thread) : StackPrint();
  if (print.value == 0) {
    const Site callers = caller != 0 ? read(caller, now) : Site();
    return callers.id != 0 ? callers : read(first_thread_, now);
  }
  if (by_print_.size() >= kMostPrints) by_print_.clear();
  auto known = by_print_.find(print.value);
  if (known == by_print_.end()) known = by_print_.emplace(print.value, read(thread, now)).first;
  return {known->second.id, known->second.activity, print};
}

}  // namespace laptime::inline collect::inline memory
