#include "collect/unwind/sample_resolver.h"

#include <fmt/format.h>

#include <algorithm>
#include <cstring>
#include <ranges>

#include "base/text.h"
#include "format/native_tables.h"

namespace laptime::inline collect::inline unwind {
namespace {

// Past it, a sample with new callers has its innermost function alone.
constexpr std::int64_t kMostNativeFrames = 500'000;
constexpr std::size_t kMostWaitingSamples = 1024;
// The time between two readings of the mappings, in multiples of their cost: always, and after a doubtful stack.
constexpr int kUsualPatience = 1000;
constexpr int kPatienceInDoubt = 300;

Address address_in(const Value& value) { return static_cast<Address>(value.integer); }

}  // namespace

SampleResolver::SampleResolver(RowSink& file, pid_t pid, const Libdw* libdw, OpenLibraries& libraries)
    : file_(&file), pid_(pid), code_(libraries) {
  if (libdw != nullptr) walker_.emplace(unwinder_.emplace(*libdw, code_), code_);
}

void SampleResolver::append(const Schema& schema, Nanos time, std::span<const Value> values) {
  const auto is = [&](const Schema& raw) { return schema.table == raw.table && values.size() == raw.columns.size(); };
  if (!schema.table.starts_with("raw_")) {
    file_->append(schema, time, values);
  } else if (is(raw_tables::samples())) {
    take_sample(time, values);
  } else if (is(raw_tables::landmarks())) {
    take_landmarks(values);
    if (!walker_) file_->add_row(tables::notes(), time, {"profiler", kNoLibdw, kLibdwRemedy, false});
  } else if (is(raw_tables::mappings())) {
    add_mappings(values[0].text.value_or(""));
  } else if (is(raw_tables::generated_code())) {
    values[0].text ? code_.add_generated(values[0].text.value_or("")) : code_.forget_generated();
  }
}

void SampleResolver::take_landmarks(std::span<const Value> values) {
  landmarks_ = {values[0].integer,     std::string(values[1].text.value_or("")),
                address_in(values[2]), address_in(values[3]),
                address_in(values[4]), address_in(values[5])};
  code_.set_root(fmt::format("/proc/{}/root", pid_));
}

void SampleResolver::take_sample(Nanos time, std::span<const Value> values) {
  const std::string_view bytes = values[6].text.value_or("");
  std::vector<StackSegment> segments(bytes.size() / sizeof(StackSegment));
  bytes.copy(reinterpret_cast<char*>(segments.data()), std::span(segments).size_bytes());
  waiting_.push_back({time, values[0].integer, values[1].integer, static_cast<SampleState>(values[2].integer),
                      values[3].integer, values[4].integer, address_in(values[5]), std::move(segments),
                      std::string(values[7].text.value_or(""))});
  if (waiting_.size() == kMostWaitingSamples) flush();
}

void SampleResolver::add_mappings(std::string_view lines) {
  code_.add_mappings(lines);
  update_unwinder();
}

bool SampleResolver::update_unwinder(bool reopens_all) {
  if (!unwinder_ || !walker_ || !unwinder_->update(reopens_all)) return false;
  walker_->forget_callers();
  return true;
}

// Those of the profile's thread, which an exec ends. So they are never another program's.
bool SampleResolver::read_mappings(int patience) {
  if (monotonic_now() - mappings_read_ < std::min(mappings_cost_ * patience, kSecond)) return false;
  const Nanos cpu = thread_cpu_now();
  code_.add_mappings(read_text(fmt::format("/proc/{}/task/{}/maps", pid_, landmarks_.thread)).value_or(""));
  mappings_cost_ = thread_cpu_now() - cpu;
  mappings_read_ = monotonic_now();
  return update_unwinder();
}

void SampleResolver::flush() {
  if (waiting_.empty()) return;
  const auto has_sample = [&](const auto& is_wanted) {
    return std::ranges::any_of(waiting_, [&](const WaitingSample& sample) {
      return sample.state == SampleState::kNative && is_wanted(code_.place_of(sample.instruction));
    });
  };
  const bool has_changed = code_.close_changed_files();
  if (has_changed) frames_.clear();
  if (has_changed) update_unwinder(/*reopens_all=*/true);
  read_mappings(has_changed || has_sample([](const CodePlace& place) { return !place.is_code; }) ? 0 : kUsualPatience);
  if (has_sample([](const CodePlace& place) { return place.file == nullptr; })) {
    for (const std::string_view path : split(landmarks_.jit_maps, '\n')) code_.read_jit_map(std::string(path));
  }
  for (const WaitingSample& sample : waiting_) write(sample);
  waiting_.clear();
}

std::string_view SampleResolver::symbol_at(Address address) {
  if (const Symbol* symbol = code_.symbol_at(code_.place_of(address))) return symbol->name;
  // A stripped C library has no symbols for the versions that it picks for the CPU.
  constexpr Address kLongestMove = 0x700;
  constexpr Address kLongestSet = 0x200;
  if (address == 0) return "";
  if (address - landmarks_.memmove < kLongestMove) return "memmove";
  return address - landmarks_.memset < kLongestSet ? "memset" : "";
}

void SampleResolver::write(const WaitingSample& sample) {
  now_ = sample.time;
  const CodePlace place = sample.state != SampleState::kWaiting ? code_.place_of(sample.instruction) : CodePlace();
  const std::string_view symbol = place.is_code ? symbol_at(sample.instruction) : "";
  const auto lies_with = [&](Address other) {
    return place.file != nullptr && place.file == code_.place_of(other).file;
  };
  SampleState state = sample.state;
  // A pool's idle thread also spins through sched_yield. Any other has left its last instruction long ago.
  if (is_spinning(symbol, place.library()) && (state != SampleState::kSystem || sample.stack == 0)) {
    state = SampleState::kSpin;
  } else if (state == SampleState::kNative && lies_with(landmarks_.interpreter)) {
    state = SampleState::kPython;
  }
  const bool has_code = place.is_code && state != SampleState::kSystem;
  const bool has_callers = walker_ && (state == SampleState::kNative || state == SampleState::kPython);
  const std::string_view library = lies_with(landmarks_.laptime) ? "laptime" : place.library();
  file_->add_row(tables::stack_samples(), sample.time,
                 {sample.weight, sample.thread, static_cast<int>(state), sample.stack, has_code ? add_text(symbol) : 0,
                  has_code ? add_text(library) : 0, sample.scope, has_callers ? callers_of(sample) : kNull,
                  has_code ? build_id_of(place) : 0,
                  has_code && place.file != nullptr ? static_cast<std::int64_t>(place.offset) : kNull});
}

std::int64_t SampleResolver::callers_of(const WaitingSample& sample) {
  const std::optional<StackCopy> stack = StackCopy::parse(sample.copy);
  if (!stack || !walker_) return add_frame(0, 0, std::nullopt);
  StackWalker& walker = *walker_;
  const StackWalk* walk = &walker.walk(*stack, sample.segments, landmarks_.interpreter);
  if (walk->has_met_unknown_code && read_mappings(kPatienceInDoubt))
    walk = &walker.walk(*stack, sample.segments, landmarks_.interpreter);

  const CodeFile* interpreter = code_.place_of(landmarks_.interpreter).file;
  const CodeFile* laptime = code_.place_of(landmarks_.laptime).file;
  const auto python_frames_in = [&](std::size_t segment) {
    return segment < sample.segments.size() ? sample.segments[segment].python_frames : 0;
  };
  // A broken segment further out is left out, since most hold only the interpreter's frames.
  const bool is_whole = walk->whole_segments > 0;
  std::int64_t node = is_whole ? 0 : add_frame(0, 0, std::nullopt);
  for (std::size_t index = walk->frames.size(); index-- > 1 && node != kNull;) {
    const WalkedFrame& frame = walk->frames[index];
    const CodeFile* file = code_.place_of(frame.address).file;
    const bool is_folded = file != nullptr && (file == interpreter || file == laptime);
    if (is_folded || python_frames_in(frame.segment) < 0 || (is_whole && frame.segment == walk->whole_segments))
      continue;
    node = add_frame(node, python_frames_in(frame.segment), frame.address);
  }
  return node;
}

std::int64_t SampleResolver::add_frame(std::int64_t parent, std::int64_t python_frames,
                                       std::optional<Address> address) {
  const CodePlace place = address ? code_.place_of(*address) : CodePlace();
  const std::tuple key(parent, python_frames, place.file, place.offset);
  if (const auto known = frames_.find(key); known != frames_.end()) return known->second;
  if (last_frame_ == kMostNativeFrames) return kNull;
  const std::int64_t id = ++last_frame_;
  file_->add_row(tables::native_frames(), now_,
                 {id, parent, python_frames, address ? add_text(symbol_at(*address)) : 0, add_text(place.library()),
                  build_id_of(place), place.file != nullptr ? static_cast<std::int64_t>(place.offset) : kNull});
  return frames_[key] = id;
}

std::int64_t SampleResolver::add_text(std::string_view text) {
  constexpr std::size_t kLongestText = 4096;
  constexpr std::size_t kMostTexts = 200'000;
  text = truncate_utf8(text, kLongestText);
  if (const auto known = texts_.find(text); known || texts_.size() == kMostTexts)
    return -std::int64_t{known.value_or(0)};
  const std::int64_t id = -std::int64_t{texts_.add(text)};
  file_->add_row(tables::texts(), now_, {id, text});
  return id;
}

std::int64_t SampleResolver::build_id_of(const CodePlace& place) {
  return place.file != nullptr ? add_text(code_.index_of(*place.file).build_id()) : 0;
}

}  // namespace laptime::inline collect::inline unwind
