#include "analysis/memory/process_memory.h"

#include <algorithm>
#include <cmath>

#include "analysis/memory/peak_search.h"
#include "analysis/memory/tensor_roles.h"

namespace laptime::inline analysis::inline memory {

class MemoryTally::Replay {
 public:
  Replay(MemoryTally& tally, const AllocationLog& log, const Sources& sources, const ProcessQuestions& questions)
      : tally_(&tally),
        profile_(tally.profile_),
        log_(&log),
        questions_(&questions),
        roles_(log, sources),
        next_(questions.snapshots.begin()) {
    profile_->has_tensors |= roles_.has_tensors();
    for (const LiveBlock& block : roles_.found()) add_to_part(block, 1);
  }

  void run() {
    log_->replay(questions_->window.to, [this](const BlockEvent& event, const LiveBlock& block, double share_before) {
      take_due_snapshots();
      if (!is_in_window_ && event.time >= questions_->window.from) begin_window();
      ++events_;
      add(event, block, block.share - share_before);
    });
    take_due_snapshots();
    if (!is_in_window_) begin_window();
    keep_activations();
    add_totals();
  }

 private:
  struct StackUse {
    std::array<double, kMemorySpaces> held{};
    std::array<double, kMemorySpaces> allocated{};
    double of_activations = 0;
    std::optional<std::size_t> line;
  };
  struct Part {
    SampledSum sum;
    SampledSum highest;  // by its lower bound
  };

  void add(const BlockEvent& event, const LiveBlock& block, double change) {
    const BlockEvent& made = block.allocation;
    if (made.allocator == Allocator::kFound) {
      if (event.kind != BlockEvent::Kind::kAllocated || !roles_.is_backdated(block)) add_to_part(block, change);
      return;
    }
    const auto weight = static_cast<double>(made.weight);
    const auto [entry, is_new] = stacks_.try_emplace(made.stack);
    StackUse& use = entry->second;
    if (is_new) use.line = line_of(made.stack);
    use.held[block.space()] += weight * change;
    if (use.line) {
      Part& held = lines_held_[*use.line][block.space()];
      held.sum.add(block, weight, change);
      if (is_in_window_) note_highest(held);
    }
    if (event.kind == BlockEvent::Kind::kAllocated && is_in_window_) {
      use.allocated[block.space()] += weight;
      if (made.activity == ModelActivity::kForward) use.of_activations += weight;
    }
    add_to_part(block, change);
  }

  void add_to_part(const LiveBlock& block, double change) {
    const TensorRole role = roles_.of(block);
    if (role == TensorRole::kOther || change == 0) return;
    const double bytes = roles_.full_bytes(block);
    Part& part = parts_[block.space()][static_cast<std::size_t>(role)];
    part.sum.add(block, bytes, change);
    if (is_in_window_) note_highest(part);
    if (role != TensorRole::kActivation) return;
    // They are copied only as they begin to fall from a new height.
    if (change < 0) keep_activations();
    all_activations_.add(block, bytes, change);
    activations_[block.allocation.scope] += bytes * change;
    if (is_in_window_ && all_activations_.lower_bound() > best_activations_) {
      best_activations_ = all_activations_.lower_bound();
      is_at_highest_ = true;
    }
  }

  static void note_highest(Part& part) {
    if (part.sum.lower_bound() > part.highest.lower_bound()) part.highest = part.sum;
  }

  void begin_window() {
    is_in_window_ = true;
    for (auto& of_space : parts_) std::ranges::for_each(of_space, note_highest);
    for (auto& [line, held] : lines_held_) std::ranges::for_each(held, note_highest);
  }

  void keep_activations() {
    if (std::exchange(is_at_highest_, false)) highest_activations_ = activations_;
  }

  // Its texts are the profile's.
  const CallFrame& frame_of(StackId stack) {
    const StackFrame& frame = log_->code().frames[stack];
    const TextPool& texts = log_->code().texts;
    CallFrame code{.name = texts[frame.function], .file = texts[frame.file], .is_users = frame.is_users};
    if (frame.is_users && frame.line > 0) code.line = frame.line;
    return profile_->frames.frames()[profile_->frames.add_frame(code)];
  }

  std::optional<std::size_t> line_of(StackId stack) {
    if (log_->users_line(stack) == 0) return std::nullopt;
    const CallFrame& code = frame_of(log_->users_line(stack));
    const auto [entry, is_new] = tally_->line_indices_.try_emplace({code.file, code.line}, profile_->lines.size());
    if (is_new) {
      profile_->lines.push_back({code});
      tally_->largest_source_.push_back(0);
    }
    return entry->second;
  }

  void take_due_snapshots() {
    for (; next_ != questions_->snapshots.end() && next_->events <= events_; ++next_) {
      const auto [events, space, step] = *next_;
      for (const auto& [line, held] : lines_held_) {
        LineBytes& bytes = profile_->lines[line].held[space];
        if (held[space].sum.bytes < 1) continue;
        if (step) bytes.timeline.resize(tally_->steps_);
        (step ? bytes.timeline[*step] : bytes.peak) += held[space].sum.bytes;
      }
      if (!step) take_peak(profile_->peaks[space], space);
    }
  }

  void take_peak(MemoryPeak& peak, std::size_t space) {
    for (std::size_t role = 0; role < kTensorRoles; ++role) peak.parts[role] += parts_[space][role].sum.bytes;
    std::vector<StackId> path;
    for (const auto& [stack, use] : stacks_) {
      if (use.held[space] < 1) continue;
      for (StackId outer = stack; outer != 0; outer = log_->code().frames[outer].parent) path.push_back(outer);
      auto node = static_cast<NodeId>(questions_->is_main ? ThreadGroup::kMain : ThreadGroup::kOtherProcesses);
      for (; !path.empty(); path.pop_back()) node = peak.stacks.child(node, frame_of(path.back()));
      peak.stacks.add(node, 0, std::llround(std::min(use.held[space], 0x1p46)));
    }
  }

  void add_totals() {
    for (const auto& [stack, use] : stacks_) {
      if (!use.line) continue;
      MemoryLine& line = profile_->lines[*use.line];
      for (std::size_t space = 0; space < kMemorySpaces; ++space) {
        line.held[space].allocated += use.allocated[space];
        if (questions_->retains) line.held[space].retained += std::max(std::round(use.held[space]), 0.0);
      }
      const double allocated = use.allocated[kHost] + use.allocated[kGpu];
      if (double& largest = tally_->largest_source_[*use.line]; allocated > largest) {
        largest = allocated;
        line.makes_activations = 2 * use.of_activations > allocated;
        line.callers.clear();
        const auto caller_of = [&](StackId inner) { return log_->users_line(log_->code().frames[inner].parent); };
        for (StackId outer = caller_of(log_->users_line(stack)); outer != 0; outer = caller_of(outer))
          line.callers.push_back(frame_of(outer));
      }
    }
    // The ranks of a job run side by side, and other processes may not.
    const auto join = [&](double& all, double own) {
      all = log_->stream().writer().rank ? all + own : std::max(all, own);
    };
    for (std::size_t space = 0; space < kMemorySpaces; ++space) {
      for (std::size_t role = 0; role < kTensorRoles; ++role)
        join(profile_->peaks[space].highest_parts[role], parts_[space][role].highest.bytes);
      for (const auto& [line, held] : lines_held_) {
        join(profile_->lines[line].held[space].highest, held[space].highest.bytes);
        profile_->lines[line].held[space].variance += std::max(held[space].highest.variance, 0.0);
      }
    }
    std::map<LayerId, double> by_layer;
    for (const auto& [scope, bytes] : highest_activations_) {
      const LayerTree& layers = tally_->layers_;
      for (LayerId layer = tally_->layers_.of_scope(log_->code().texts[scope]); layer != 0;
           layer = layers.parent(layer))
        by_layer[layer] += bytes;
    }
    for (const auto& [layer, bytes] : by_layer) join(tally_->activations_[layer], bytes);
  }

  MemoryTally* tally_;
  MemoryProfile* profile_;
  const AllocationLog* log_;
  const ProcessQuestions* questions_;
  TensorRoles roles_;
  std::vector<SnapshotRequest>::const_iterator next_;
  std::int64_t events_ = 0;
  bool is_in_window_ = false;
  std::map<StackId, StackUse> stacks_;
  std::map<std::size_t, std::array<Part, kMemorySpaces>> lines_held_;
  std::array<std::array<Part, kTensorRoles>, kMemorySpaces> parts_{};
  // By scope.
  std::map<TextId, double> activations_;
  std::map<TextId, double> highest_activations_;
  SampledSum all_activations_;
  double best_activations_ = 0;
  bool is_at_highest_ = false;
};

void MemoryTally::add_process(const AllocationLog& log, const Sources& sources, const ProcessQuestions& questions) {
  Replay(*this, log, sources, questions).run();
}

void MemoryTally::finish() {
  for (const auto& [layer, bytes] : activations_) {
    if (bytes < 1) continue;
    const std::string label = layers_.label(layer);
    if (profile_->layer_activations.emplace(label, std::round(bytes)).second)
      profile_->layers_in_order.push_back(label);
  }
}

}  // namespace laptime::inline analysis::inline memory
