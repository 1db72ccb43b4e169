#include "collect/sampler/sample_writer.h"

#include <fmt/format.h>
#include <fmt/ranges.h>
#include <sys/prctl.h>
#include <sys/syscall.h>

#include <algorithm>
#include <cstring>
#include <utility>

namespace laptime::inline collect::inline sampler {
namespace {

constexpr Nanos kLongestDeferral = 100 * kMillisecond;

void add_own_mappings(RowSink& sink) {
  sink.add_row(raw_tables::mappings(), monotonic_now(), {read_text("/proc/self/maps").value_or("")});
}

}  // namespace

SampleWriter::SampleWriter(ProfileFile& file, const ScriptStacks& scripts, const std::vector<std::string>& jit_maps)
    : file_(&file), scripts_(&scripts), track_(file.add_track()) {
  // The C library picks these two for the CPU when it is loaded.
  void* (*volatile move)(void*, const void*, std::size_t) = std::memmove;
  void* (*volatile set)(void*, int, std::size_t) = std::memset;
  file.add_row(
      raw_tables::landmarks(), monotonic_now(),
      {syscall(SYS_gettid), fmt::format("{}", fmt::join(jit_maps, "\n")), scripts.interpreter_code(),
       reinterpret_cast<Address>(&add_own_mappings), reinterpret_cast<Address>(move), reinterpret_cast<Address>(set)});
  add_own_mappings(file);
}

void SampleWriter::write_mappings() { add_own_mappings(*track_); }

void SampleWriter::write_generated_code() {
  const std::optional<std::string> lines = onednn_names_.take();
  if (lines ? lines->empty() : std::exchange(has_voided_names_, true)) return;
  track_->add_row(raw_tables::generated_code(), monotonic_now(), {std::optional<std::string_view>(lines)});
}

void SampleWriter::write_sample(const TakenSample& taken, bool is_fallback) {
  const std::string* scope = taken.scope != nullptr ? taken.scope : scripts_->scope_of(taken.layer);
  const std::string_view segments(reinterpret_cast<const char*>(taken.segments.data()),
                                  std::span(taken.segments).size_bytes());
  auto row = std::to_array<Value>({taken.weight, file_->add_thread(taken.thread), static_cast<int>(taken.state),
                                   taken.stack, scope != nullptr ? file_->add_text(*scope) : 0, taken.instruction,
                                   segments, taken.stack_copy});
  track_->use([&](RowTrack& rows) {
    // If the monitor falls behind, it gets the innermost function alone.
    if (!rows.is_backlog_below(kBacklogOfStacks)) row.back() = "";
    is_fallback ? rows.append_fallback(raw_tables::samples(), taken.time, row)
                : rows.append(raw_tables::samples(), taken.time, row);
  });
}

void SampleWriter::write(Sampler& sampler, StackTable& stacks, bool defers_none) {
  const Nanos now = monotonic_now();
  for (const auto& [id, frame] : stacks.take_frames()) add_stack_frame(*file_, now, id, frame);
  for (const std::string& file : stacks.take_users_files()) file_->copy_source(file);
  file_->add_aliases(sampler.take_standard_ids());
  file_->count_lost("stack_samples", sampler.take_lost());
  write_generated_code();
  if (now >= next_mappings_) {
    next_mappings_ = now + kSecond / 2;
    // Only the process itself may then read them.
    if (prctl(PR_GET_DUMPABLE) != 1) write_mappings();
  }

  for (TakenSample& taken : sampler.take_samples()) {
    if (taken.state != SampleState::kWaiting) sampled_cpu_ += taken.weight;
    const bool is_deferred = taken.layer != 0 && taken.scope == nullptr;
    write_sample(taken, /*is_fallback=*/is_deferred);
    if (is_deferred) deferred_.push_back(std::move(taken));
  }
  if (!deferred_.empty() && (defers_none || now - deferred_.front().time >= kLongestDeferral)) write_deferred();
}

void SampleWriter::write_deferred() {
  // In this order, so that no sample is ever written twice.
  bool has_room = true;
  track_->use([&](RowTrack& rows) { has_room = rows.retract_fallbacks(); });
  if (has_room) {
    for (const TakenSample& taken : deferred_) write_sample(taken, /*is_fallback=*/false);
  } else {
    file_->count_lost("stack_samples", std::ssize(deferred_));
  }
  deferred_.clear();
}

}  // namespace laptime::inline collect::inline sampler
