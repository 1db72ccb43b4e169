#include "analysis/profile/sample_summary.h"

#include <algorithm>
#include <numeric>
#include <ranges>

#include "base/text.h"
#include "format/rows.h"
#include "store/mixed_stacks.h"
#include "store/profile_reader.h"
#include "store/sources.h"
#include "store/symbol_names.h"

namespace laptime::inline analysis::inline profile {
namespace {

// Two or three of these stand between any two layers, and say nothing.
bool only_calls_module(std::string_view function, std::string_view file) {
  return file.ends_with("/torch/nn/modules/module.py") && function.find("_call_impl") != std::string_view::npos;
}

ThreadGroup group_of(const HostThread& thread, bool is_main_process) {
  if (!is_main_process) return ThreadGroup::kOtherProcesses;
  return thread.id == thread.pid ? ThreadGroup::kMain : ThreadGroup::kOtherThreads;
}

Nanos cpu_time_of(const StackSample& sample) { return sample.state == SampleState::kWaiting ? 0 : sample.weight; }

// 0 if it is left out.
FrameId add_python_frame(CallTree& tree, const ProcessTrace& log, StackId stack) {
  const StackFrame& frame = log.frames[stack];
  CallFrame code{.name = log.texts[frame.function], .file = log.texts[frame.file], .is_users = frame.is_users};
  if (frame.is_users && frame.line > 0) code.line = frame.line;
  return only_calls_module(code.name, log.texts[frame.file]) ? 0 : tree.add_frame(code);
}

// Finds the nodes of a log's stacks in a tree over threads.
class StackNodes {
 public:
  StackNodes(const ProcessTrace& log, CallTree& tree) : log_(&log), tree_(&tree) {}

  NodeId operator()(ThreadGroup group, StackId stack) {
    std::vector<NodeId>& known = nodes_.at(static_cast<std::size_t>(group));
    known.resize(log_->frames.size());
    for (; stack != 0 && known[stack] == 0; stack = log_->frames[stack].parent) unknown_.push_back(stack);
    NodeId node = stack != 0 ? known[stack] : static_cast<NodeId>(group);
    for (; !unknown_.empty(); unknown_.pop_back()) {
      if (const FrameId frame = add_python_frame(*tree_, *log_, unknown_.back())) node = tree_->child(node, frame);
      known[unknown_.back()] = node;
    }
    return node;
  }

 private:
  const ProcessTrace* log_;
  CallTree* tree_;
  std::array<std::vector<NodeId>, kThreadGroups> nodes_;  // by stack; 0 is not yet known
  std::vector<StackId> unknown_;
};

// The same, with the native callers.
class MixedNodes {
 public:
  MixedNodes(const ProcessTrace& log, CallTree& tree)
      : log_(&log), tree_(&tree), mixer_(log), python_(log.frames.size()), native_(log.native_frames.size()) {}

  NodeId operator()(ThreadGroup group, StackId stack, NativeId callers, bool borrows) {
    const auto [entry, is_new] = nodes_.try_emplace({group, stack, callers, borrows}, static_cast<NodeId>(group));
    if (!is_new) return entry->second;
    const MixedStack mixed = mixer_.mix(stack, callers, borrows);
    for (const auto& [is_native, id] : mixed.outer) descend(entry->second, is_native, id);
    for (const NativeId id : mixed.inner) descend(entry->second, /*is_native=*/true, id);
    return entry->second;
  }

 private:
  void descend(NodeId& node, bool is_native, std::uint32_t id) {
    FrameId& frame = (is_native ? native_ : python_)[id];
    if (frame == 0) frame = is_native ? tree_->add_frame(mixer_.frame_of(id)) : add_python_frame(*tree_, *log_, id);
    if (frame != 0) node = tree_->child(node, frame);
  }

  const ProcessTrace* log_;
  CallTree* tree_;
  StackMixer mixer_;
  // By the log's frames. 0 is not yet known.
  std::vector<FrameId> python_;
  std::vector<FrameId> native_;
  std::map<std::tuple<ThreadGroup, StackId, NativeId, bool>, NodeId> nodes_;
};

void add_to(SampleCount& count, const StackSample& sample) { count = {count.samples + 1, count.time + sample.weight}; }

}  // namespace

Nanos sum_of(const StateTimes& times) { return std::accumulate(times.begin(), times.end(), Nanos{0}); }

std::string label_of(const Hotspot& hotspot, const TextPool& texts) {
  return sample_label(hotspot.state, texts[hotspot.symbol], texts[hotspot.library]);
}

std::string_view SourceFile::line(std::optional<std::int64_t> wanted) const {
  return line_in(code, wanted.value_or(0));
}

SourceFile source_file(const Sources& sources, std::optional<std::string_view> file, Nanos time) {
  const Source* found = sources.latest(file, time);
  const auto [stored, cell, code] = found != nullptr ? *found : Source();
  return {std::string(cell.value_or(file.value_or(""))), std::string(code.value_or("")), cell.has_value()};
}

void SampleTally::add(const ProcessTrace& log, std::span<const SampleContext> contexts, std::span<const TextId> ids,
                      bool is_main_process) {
  StackNodes node_of(log, summary_.stacks);
  MixedNodes mixed_node_of(log, summary_.mixed_stacks);
  for (std::size_t index = 0; const StackSample& sample : log.samples) {
    const SampleContext& context = contexts[index++];
    const HostThread& caller = log.threads[context.caller];
    const ThreadGroup group = group_of(caller, is_main_process);
    const OperatorContext where{context.phase, context.layer, ids[context.operator_name]};
    const std::pair leaf(node_of(group, context.stack),
                         Hotspot{where, context.state, ids[sample.symbol], ids[sample.library]});
    add_to(summary_.leaves[leaf], sample);
    const bool borrows = !is_unwound(sample) || context.stack != sample.stack;
    if (log.native_frames.size() > 1)
      add_to(summary_.mixed_leaves[leaf][mixed_node_of(group, context.stack, sample.callers, borrows)], sample);
    ++summary_.samples;
    summary_.times.at(static_cast<std::size_t>(context.state)) += sample.weight;
    last_process_cpu_ += cpu_time_of(sample);
    if (context.is_guess && context.state != SampleState::kSpin) summary_.guessed += sample.weight;
    threads_.emplace(caller.pid, log.threads[sample.thread].id);
    processes_.insert(caller.pid);
  }
}

void SampleTally::add(const WatchedSamples& watched, TextPool& texts, bool has_main_process) {
  const ProcessTrace& code = watched.stacks().code();
  StackNodes node_of(code, summary_.stacks);
  for (const StackFrame& frame : code.frames) {
    if (frame.is_users && !watched.processes().empty()) texts.add(code.texts[frame.file]);
  }
  for (const auto& [process, sums] : watched.processes() | std::views::values) {
    const bool is_main = sums.has_users_lines && std::exchange(has_main_process, false);
    for (const auto* counts : {&sums.main_thread, &sums.other_threads}) {
      const ThreadGroup group = group_of({.pid = 0, .id = counts == &sums.main_thread ? 0 : 1}, is_main);
      for (const auto& [key, added] : *counts) {
        SampleCount& count = summary_.leaves[{node_of(group, key.first), {.state = key.second}}];
        count = {count.samples + added.samples, count.time + added.time};
        summary_.samples += added.samples;
        summary_.times.at(static_cast<std::size_t>(key.second)) += added.time;
      }
    }
    watched_cpu_ += sums.running;
    for (const std::int64_t thread : sums.threads) threads_.emplace(process->facts.pid, thread);
    processes_.insert(process->facts.pid);
  }
}

void SampleTally::add_outsiders(const Recording& recording, const Window& window, TextPool& texts) {
  // Less is the start of a helper, such as multiprocessing's resource tracker.
  constexpr Nanos kLeastWork = 250 * kMillisecond;
  if (summary_.sources.empty()) return;
  const AllMonitoredStacks hosts = read_monitored_stacks(recording);
  for (const auto& [number, profile] : profile_windows(recording)) {
    if (!window.overlaps(profile.from, profile.to)) continue;
    std::set<std::pair<std::string_view, std::int64_t>> joined;
    for (const Stream* stream : profiled_streams(recording, profile))
      joined.emplace(stream->writer().process.host, stream->writer().process.pid);
    for (const auto& stacks : hosts) {
      WatchedSamples watched(*stacks);
      watched.add({window.clamp(profile.from), window.clamp(profile.to)});
      watched.keep_only([&](const WatchedSamples::Process& process, const WatchedSamples::OfProcess& sums) {
        const bool has_worked = sums.running >= (process.first_seen < profile.from ? 1 : kLeastWork);
        return (has_worked || sums.has_users_lines) && !joined.contains({process.facts.host, process.facts.pid});
      });
      add(watched, texts, /*has_main_process=*/false);
    }
  }
}

void SampleTally::add_facts(const Stream& stream, Nanos from, Nanos to) {
  shortfall_.add_process(stream, from, to, std::exchange(last_process_cpu_, 0));
  bool began_inside = false;
  for_each_row(stream, tables::profiles(), [&](const Row& row) {
    summary_.sources.insert(row.string("source"));
    began_inside = row.time() >= from;
  });
  for_each_row(stream, tables::profile_ends(), [&](const Row& row) {
    if (!began_inside || row.time() > to) return;
    summary_.overhead =
        summary_.overhead.value_or(0) + std::clamp<Nanos>(row.integer("overhead_ns").value_or(0), 0, Nanos{1} << 52);
  });
  for_each_row(stream, tables::notes(), [&](const Row& row) {
    if (row.string("topic") == "profiler") summary_.notes.insert(row.string("detail") + "; " + row.string("remedy"));
  });
}

void SampleTally::sum_up_lines(const TextPool& texts) {
  std::map<std::uint32_t, StateTimes> by_node;
  for (const auto& [key, count] : summary_.leaves)
    by_node[key.first].at(static_cast<std::size_t>(key.second.state)) += count.time;
  std::map<std::pair<std::optional<TextId>, std::optional<std::int64_t>>, LineUse> lines;
  for (const auto& [innermost, times] : by_node) {
    // A line that is on the stack twice counts once.
    std::set<LineUse*> counted;
    for (NodeId node = innermost; !summary_.stacks.is_root(node); node = summary_.stacks.parent(node)) {
      const CallFrame& code = summary_.stacks[node];
      if (!code.is_users) continue;
      LineUse& use = lines[{texts.find(code.file.value_or("")), code.line}];
      use.code = code;
      if (counted.empty()) std::ranges::transform(use.self, times, use.self.begin(), std::plus());
      if (counted.insert(&use).second) use.total += sum_of(times);
    }
  }
  for (const auto& [key, use] : lines) summary_.lines.push_back(use);
  std::ranges::stable_sort(summary_.lines, std::greater(), [](const LineUse& use) { return sum_of(use.self); });
}

void SampleTally::find_sources(const Recording& recording, const Window& window) {
  if (summary_.lines.empty()) return;
  const Sources sources(recording);
  for (const LineUse& use : summary_.lines) {
    if (!summary_.files.contains(use.code.file))
      summary_.files[use.code.file] = source_file(sources, use.code.file, window.to);
  }
}

SampleSummary SampleTally::finish(const Recording& recording, const TextPool& texts, const Window& window) && {
  std::map<Hotspot, SampleCount> hotspots;
  for (const auto& [key, count] : summary_.leaves) {
    if (key.second.state == SampleState::kSystem || key.second.state >= SampleState::kWaiting) continue;
    SampleCount& sum = hotspots[key.second];
    sum = {sum.samples + count.samples, sum.time + count.time};
  }
  summary_.hotspots.assign(hotspots.begin(), hotspots.end());
  std::ranges::stable_sort(summary_.hotspots, std::greater(), [](const auto& entry) { return entry.second.time; });
  sum_up_lines(texts);
  find_sources(recording, window);
  summary_.unsampled = shortfall_.total(recording, window);
  if (summary_.unsampled) summary_.unsampled = std::max<Nanos>(*summary_.unsampled - watched_cpu_, 0);
  summary_.threads = std::ssize(threads_);
  summary_.processes = std::ssize(processes_);
  return std::move(summary_);
}

}  // namespace laptime::inline analysis::inline profile
