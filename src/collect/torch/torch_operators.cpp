#include "collect/torch/torch_operators.h"

#include <fmt/format.h>
#include <fmt/ranges.h>
#include <pthread.h>

#include <algorithm>
#include <atomic>
#include <cmath>
#include <mutex>
#include <numeric>
#include <ranges>
#include <unordered_map>

#include "base/numbers.h"
#include "base/text.h"
#include "collect/memory/own_heap.h"
#include "collect/torch/fingerprint.h"
#include "collect/torch/operator_stack.h"
#include "format/event_rows.h"

namespace laptime::inline collect::torch {
namespace {

// Of the cache of calls. Both are powers of two.
constexpr std::size_t kFewestSets = 64;
constexpr std::size_t kMostSets = 1024;
// A counter that all threads share would cost a cache miss at each operator.
constexpr std::int64_t kOperatorsPerTally = 64;
// So that a short profile has the times of all.
constexpr std::int64_t kOperatorsBeforeFolding = 50'000;
constexpr std::size_t kLongestList = 8;

struct Target {
  const Abi* abi = nullptr;
  std::shared_ptr<ProfileFile> file;
  LayerFinder find_layer;
  std::weak_ptr<const CounterSet> counters;
  bool ticks_from_counter = false;
};

struct Watch {
  std::mutex mutex;
  Target target;
  std::vector<Abi::Handle> handles;
};

// Counts starts and stops. What a thread remembers is valid for one value.
constinit std::atomic<std::uint32_t> epoch = 0;
constinit std::atomic<bool> keeps_times = false;
constinit std::atomic<std::int64_t> last_pattern = 0;
// Never destroyed: operators may run while the process exits.
Watch* watch = new Watch;

// The child may not take locks that another thread held. The callbacks do nothing until it removes them.
[[maybe_unused]] const int forgets_in_child = pthread_atfork(nullptr, nullptr, [] {
  watch = new Watch{.target = {watch->target.abi}, .handles = watch->handles};
  keeps_times = false;
  ++epoch;
});

// What is recorded of an operator's inputs beside its tensors. Most operators' other arguments vary from call to call,
// and say little.
enum class Detail : std::uint8_t { kTensors, kTensorLists, kSettings };

// As much as its FLOPs and bytes depend on.
Detail detail_of(std::string_view name) {
  if (holds_any(name, {"aten::_foreach_", "aten::_amp_foreach_"})) return Detail::kTensorLists;
  const bool has_settings = holds_any(name, {"conv", "attention", "::_fused_", "_rnn"}) || name == "aten::cat";
  return has_settings ? Detail::kSettings : Detail::kTensors;
}

class ThreadRecorder;
// Null until its thread runs an operator.
constinit thread_local ThreadRecorder* own_recorder = nullptr;
constinit thread_local std::int64_t open_spans = 0;

struct OpenSpan final : Context {
  HostSpan span;
  std::uint32_t epoch = 0;
  Snapshot counters;
};

class ThreadRecorder {
 public:
  static ThreadRecorder& get() {
    ThreadRecorder* recorder = own_recorder;
    if (recorder == nullptr || recorder->epoch_ != epoch.load(std::memory_order_relaxed)) [[unlikely]]
      recorder = renew();
    return *recorder;
  }

  bool is_in_operator() const { return !inherited_.empty() || (stack_ && !stack_->empty()); }

  [[gnu::always_inline]] std::unique_ptr<Context> begin(const RecordFunction& call, Scope scope) {
    if (!stack_) return nullptr;
    const Abi& abi = *target_.abi;
    const TimedOperator& outer = stack_->innermost();
    TextId layer = outer.scope;
    // No module is called inside an operator of ATen, nor between autograd's engine and a node.
    if (!outer.is_aten && (scope != Scope::kBackward || outer.pass != Pass::kBackward)) {
      // What a helper calls is part of the operator that it helps with, as in torch.profiler.
      if (stack_->empty() && abi.is_helping()) return nullptr;
      if (untallied_ >= kOperatorsPerTally) tally();
      layer = find_scope();
    }
    ++untallied_;
    const Call& known = identify(call, scope);
    const std::int64_t sequence = scope != Scope::kUser ? abi.sequence_of(call) : -1;
    const std::uint64_t thread = scope == Scope::kBackward ? abi.forward_thread_of(call) : thread_;
    const std::int64_t link = sequence < 0 ? kNull : operator_link(sequence, thread);
    if (known.nests && stack_->has_room()) [[likely]] {
      stack_->begin(&call, [&](TimedOperator& one) {
        one.link = link;
        one.name = known.name;
        one.inputs = known.inputs;
        one.scope = layer;
        one.pass = known.pass;
        one.is_aten = known.is_aten;
      });
      return nullptr;
    }
    return open_span({0, 0, link, known.name, known.inputs, layer, 0, known.kind, known.pass});
  }

  void end(const RecordFunction& call) {
    if (!stack_ || !stack_->end(&call)) std::erase(inherited_, &call);
  }

  [[gnu::noinline]] void end(OpenSpan& open) {
    if (!stack_ || open.epoch != epoch_) return;
    open.span.thread = number_;
    const std::span<const SpanCount> counts = counts_since(open.counters, open.span);
    track_->use([&](RowTrack& rows) {
      add_host_span(rows, open.span);
      for (const SpanCount& count : counts) add_span_count(rows, count);
    });
  }

 private:
  struct Call {
    std::uint64_t fingerprint = 0;
    TextId name = 0;
    TextId inputs = 0;
    SpanKind kind = SpanKind::kOperator;
    Pass pass = Pass::kUnsaid;
    Detail detail = Detail::kTensors;
    bool nests = false;
    bool is_aten = false;
  };

  using Calls = std::array<Call, 4>;

  void tally() {
    target_.file->count_operators(std::exchange(untallied_, 0));
    stack_->set_folding(target_.file->operators() > kOperatorsBeforeFolding &&
                        !keeps_times.load(std::memory_order_relaxed));
  }

  [[gnu::noinline]] std::unique_ptr<Context> open_span(const HostSpan& span) {
    // A pattern could not say where it lies.
    stack_->spill();
    auto open = std::make_unique<OpenSpan>();
    open->epoch = epoch_;
    open->span = span;
    if (span.kind == SpanKind::kOperator) {
      ++open_spans;
      read_counters(open->counters);
    }
    open->span.start = monotonic_now();
    return open;
  }

  void read_counters(Snapshot& snapshot) const {
    if (const auto counters = counts_.counts.empty() ? nullptr : target_.counters.lock()) counters->read(snapshot);
  }

  std::span<const SpanCount> counts_since(const Snapshot& start, const HostSpan& span) {
    const auto counters = start.empty() ? nullptr : target_.counters.lock();
    if (!counters) return {};
    counters->read(now_);
    counters->evaluate(start, now_, counts_);
    const auto stored = [](std::optional<double> value) { return to_whole(value).value_or(kNull); };
    for (std::size_t index = 0; SpanCount& row : rows_) {
      const Amount& amount = counts_.counts[index++].total;
      row = {span.start, stored(amount.count), stored(amount.per), row.name, number_, amount.is_estimate};
    }
    return rows_;
  }

  const Call& identify(const RecordFunction& call, Scope scope) {
    const Abi& abi = *target_.abi;
    const std::string_view name = abi.name_of(call);
    const std::span<const Value> inputs = scope != Scope::kUser ? abi.inputs_of(call) : std::span<const Value>();
    const Call& known = look_up(name, inputs, scope, Detail::kTensors);
    return known.detail == Detail::kTensors ? known : look_up(name, inputs, scope, known.detail);
  }

  TextId find_scope() {
    const std::string* layer = target_.find_layer();
    if (layer != last_layer_) {
      last_layer_ = layer;
      const auto [entry, is_new] = scopes_.try_emplace(layer);
      if (is_new && layer != nullptr) entry->second = target_.file->add_text(*layer);
      last_scope_ = entry->second;
    }
    return last_scope_;
  }

  [[gnu::cold]] static ThreadRecorder* renew() {
    struct AtThreadEnd {
      ~AtThreadEnd() { delete std::exchange(own_recorder, nullptr); }
    };
    static thread_local const AtThreadEnd at_end;
    auto* own = new ThreadRecorder;
    const std::unique_ptr<ThreadRecorder> old(std::exchange(own_recorder, own));
    if (old && old->stack_) own->inherited_ = old->stack_->keys();
    if (old) own->inherited_.insert(own->inherited_.end(), old->inherited_.begin(), old->inherited_.end());
    const std::scoped_lock lock(watch->mutex);
    own->epoch_ = epoch;
    own->target_ = watch->target;
    if (!own->target_.file) return own;
    own->track_ = own->target_.file->add_track();
    own->number_ = own->target_.file->add_this_thread();
    own->thread_ = own->target_.abi->own_thread();
    own->calls_.resize(kFewestSets);
    if (const auto counters = own->target_.counters.lock()) own->counts_ = counters->blank();
    for (const Count& count : own->counts_.counts)
      own->rows_.push_back({.name = own->target_.file->add_text(count.name)});
    own->stack_ =
        std::make_unique<OperatorStack>(*own->track_, OperatorFolder(*own->target_.file, last_pattern, own->number_),
                                        own->number_, own->target_.ticks_from_counter);
    return own;
  }

  Calls& set_of(std::uint64_t print) { return calls_[print & (calls_.size() - 1)]; }

  // A 4-way set-associative cache, keyed by a hash of the name and the shapes, so that a known call spells no text. It
  // is flat and starts small, since each operator empties the CPU's caches, and a miss costs more than all else here.
  const Call& look_up(std::string_view name, std::span<const Value> inputs, Scope scope, Detail detail) {
    const std::uint64_t print = fingerprint(name, scope, inputs, detail);
    for (const Call& known : set_of(print)) {
      if (known.fingerprint == print) return known;
    }
    return remember(print, name, inputs, scope, detail);
  }

  [[gnu::cold]] const Call& remember(std::uint64_t print, std::string_view name, std::span<const Value> inputs,
                                     Scope scope, Detail detail) {
    if (++misses_ > 2 * calls_.size() && calls_.size() < kMostSets) calls_.assign(4 * calls_.size(), {});
    Calls& near = set_of(print);
    std::ranges::rotate(near, near.end() - 1);
    const SpanKind other = name.starts_with("ProfilerStep#") ? SpanKind::kStep : SpanKind::kAnnotation;
    const bool is_backward = scope == Scope::kBackward || name.starts_with("autograd::engine::");
    // Autograd's own part of aten::detach lacks the prefix, and each parameter's gradient passes it.
    const bool is_aten = scope == Scope::kOperator && (name.starts_with("aten::") || name == "detach");
    return near[0] = {print,
                      target_.file->add_text(name),
                      target_.file->add_text(spell(inputs, detail)),
                      scope == Scope::kUser ? other : SpanKind::kOperator,
                      is_backward ? Pass::kBackward : Pass::kUnsaid,
                      detail_of(name),
                      scope != Scope::kUser && counts_.counts.empty() && (is_aten || is_backward),
                      is_aten};
  }

  std::uint64_t fingerprint(std::string_view name, Scope scope, std::span<const Value> inputs, Detail detail) const {
    Fingerprint print;
    print.add(name);
    print.add(static_cast<int>(scope) << 8 | static_cast<int>(detail));
    for (const Value& input : inputs) {
      if (target_.abi->is_tensor(input)) {
        add_tensor(input, print);
      } else {
        print.add(-1);
        if (detail != Detail::kTensors) [[unlikely]]
          print = with_details(input, detail, print);
      }
    }
    return print.value();
  }

  [[gnu::always_inline]] void add_tensor(const Value& tensor, Fingerprint& print) const {
    print.add(-2 - target_.abi->type_of(tensor));
    for (const std::int64_t size : target_.abi->sizes_of(tensor)) print.add(size);
  }

  [[gnu::noinline]] Fingerprint with_details(const Value& input, Detail detail, Fingerprint print) const {
    const Abi& abi = *target_.abi;
    const auto add_setting = [&](const Value& value) {
      if (abi.is_integer(value) || abi.is_flag(value))
        print.add(abi.is_flag(value) ? value.payload & 0xFF : value.payload);
      print.add(value.tag);
    };
    for (const Value& element : abi.elements_of(input)) {
      if (abi.is_tensor(element)) add_tensor(element, print);
    }
    if (detail == Detail::kTensorLists) return print;
    add_setting(input);
    for (const Value& element : abi.elements_of(input) | std::views::take(kLongestList)) add_setting(element);
    return print;
  }

  // A long list is given as one flat tensor of all its elements.
  std::string spell_tensors(std::span<const Value> tensors) const {
    const Abi& abi = *target_.abi;
    std::vector<std::string> shapes;
    std::int64_t elements = 0;
    for (const Value& tensor : tensors) {
      if (!abi.is_tensor(tensor)) return "";
      const std::span<const std::int64_t> sizes = abi.sizes_of(tensor);
      elements += std::accumulate(sizes.begin(), sizes.end(), std::int64_t{1}, std::multiplies());
      if (tensors.size() <= kLongestList) shapes.push_back(fmt::format("[{}]", fmt::join(sizes, ",")));
    }
    if (shapes.empty()) shapes.push_back(fmt::format("[{}]", elements));
    return fmt::format("{}[{}]", name_of_type(abi.type_of(tensors[0])), fmt::join(shapes, ","));
  }

  std::string spell_setting(const Value& value) const {
    const Abi& abi = *target_.abi;
    if (abi.is_flag(value)) return Abi::flag_of(value) ? "True" : "False";
    if (abi.is_integer(value)) return std::to_string(static_cast<std::int64_t>(value.payload));
    std::vector<std::string> parts;
    for (const Value& element : abi.elements_of(value) | std::views::take(kLongestList)) {
      if (abi.is_flag(element)) parts.emplace_back(Abi::flag_of(element) ? "True" : "False");
      if (abi.is_integer(element)) parts.push_back(std::to_string(static_cast<std::int64_t>(element.payload)));
    }
    return parts.empty() ? "" : fmt::format("[{}]", fmt::join(parts, ","));
  }

  std::string spell(std::span<const Value> inputs, Detail detail) const {
    const Abi& abi = *target_.abi;
    std::string text;
    for (const Value& input : inputs) {
      if (abi.is_tensor(input)) {
        const std::span<const std::int64_t> sizes = abi.sizes_of(input);
        text += name_of_type(abi.type_of(input));
        // That is also what a nested or symbolic tensor holds, whose sizes lie elsewhere.
        if (sizes.size() != 1 || sizes[0] != 0) text += fmt::format("[{}]", fmt::join(sizes, ","));
      } else if (const auto list = abi.elements_of(input); !list.empty() && abi.is_tensor(list[0])) {
        if (detail != Detail::kTensors) text += spell_tensors(list);
      } else if (detail == Detail::kSettings) {
        text += spell_setting(input);
      }
      text += ';';
    }
    return text.erase(text.find_last_not_of(';') + 1);
  }

  std::uint32_t epoch_ = 0;
  std::uint64_t thread_ = 0;
  Target target_;
  std::shared_ptr<EventTrack> track_;
  std::vector<const void*> inherited_;  // operators of an earlier epoch that still run
  std::uint16_t number_ = 0;            // of this thread, in the file
  std::int64_t untallied_ = 0;
  std::vector<Calls> calls_;
  std::size_t misses_ = 0;
  std::unordered_map<const std::string*, TextId> scopes_;
  const std::string* last_layer_ = nullptr;
  TextId last_scope_ = 0;
  Snapshot now_;
  Counts counts_;
  std::vector<SpanCount> rows_;
  std::unique_ptr<OperatorStack> stack_;  // null unless operators are recorded
};

template <Scope kScope>
std::unique_ptr<Context> start(const RecordFunction& call) {
  const OnOwnHeap heap;
  return ThreadRecorder::get().begin(call, kScope);
}

void end(const RecordFunction& call, Context* context) {
  const OnOwnHeap heap;
  if (context == nullptr) {
    ThreadRecorder::get().end(call);
    return;
  }
  auto& open = *static_cast<OpenSpan*>(context);
  open.span.length = monotonic_now() - open.span.start;
  if (open.span.kind == SpanKind::kOperator) --open_spans;
  ThreadRecorder::get().end(open);
}

struct AbiProbe {
  Abi* abi;
  const KnownOperator* known;
  bool passed = false;
};
constinit thread_local AbiProbe* probe = nullptr;

std::unique_ptr<Context> start_probe(const RecordFunction& call) {
  if (probe != nullptr && std::string_view(probe->abi->name_of(call)) == "aten::sum") {
    AbiProbe& first = *std::exchange(probe, nullptr);
    first.passed = first.abi->learn(call, *first.known);
  }
  return nullptr;
}

}  // namespace

bool learn_from(Abi& abi, const KnownOperator& known, const std::function<void()>& run) {
  AbiProbe own{&abi, &known};
  const Abi::Handle handle = abi.add(Callback{.start = start_probe, .needs_inputs = true}.in(Scope::kOperator));
  probe = &own;
  try {
    run();
  } catch (const std::exception&) {
    own.passed = false;
  }
  probe = nullptr;
  abi.remove(handle);
  return own.passed;
}

void record_operators(const Abi& abi, std::shared_ptr<ProfileFile> file, LayerFinder find_layer,
                      std::weak_ptr<const CounterSet> counters) {
  const std::scoped_lock lock(watch->mutex);
  watch->target = {&abi, std::move(file), std::move(find_layer), std::move(counters), time_stamp_counter_is_sound()};
  ++epoch;
  if (!watch->handles.empty()) return;
  // One for each kind of scope, so that we need not find where a call keeps its own.
  watch->handles = {
      abi.add(Callback{.start = start<Scope::kOperator>, .end = end, .needs_inputs = true}
                  .in(Scope::kOperator)
                  .in(Scope::kScript)),
      abi.add(Callback{.start = start<Scope::kBackward>, .end = end, .needs_inputs = true}.in(Scope::kBackward)),
      abi.add(Callback{.start = start<Scope::kUser>, .end = end}.in(Scope::kUser))};
}

void keep_operators_times(bool keeps) { keeps_times = keeps; }

bool is_in_operator() { return open_spans != 0 || (own_recorder != nullptr && own_recorder->is_in_operator()); }

void stop_recording_operators() {
  const std::scoped_lock lock(watch->mutex);
  for (const Abi::Handle handle : std::exchange(watch->handles, {})) watch->target.abi->remove(handle);
  watch->target = {};
  keeps_times = false;
  ++epoch;
}

}  // namespace laptime::inline collect::torch
