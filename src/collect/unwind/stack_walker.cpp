#include "collect/unwind/stack_walker.h"

#include <algorithm>

#include "collect/unwind/call_sites.h"

namespace laptime::inline collect::inline unwind {
namespace {

// On Arm a return address does not tell where its caller's frame begins. There libdw falls back on frame pointers.
#ifdef __x86_64__
constexpr bool kScans = true;
#else
constexpr bool kScans = false;
#endif
constexpr std::size_t kRbx = 3;
constexpr std::size_t kRbp = Registers::kFramePointer;

constexpr Address kWord = sizeof(Address);
constexpr std::size_t kMostFrames = 1024;
constexpr int kMostTries = 64;
constexpr Address kLargestInterpreterFrame = 64 << 10;
constexpr Address kLargestNamelessFunction = 256 << 10;
// A prologue saves the caller's registers within so many words of the return address.
constexpr Address kSavedWords = 16;

}  // namespace

const StackWalk& StackWalker::walk(const StackCopy& stack, std::span<const StackSegment> segments,
                                   Address interpreter) {
  stack_ = &stack;
  segments_ = segments;
  interpreter_ = code_->place_of(interpreter).file;
  tries_left_ = kMostTries;
  const Registers& registers = stack.registers();
  walk_.frames.assign(1, {registers.instruction, registers.stack_pointer() - kWord});
  walk_.whole_segments = 0;
  walk_.has_met_unknown_code = false;
  if (!kScans || unwinder_->has_rules_for(registers.instruction)) follow(registers);
  while (kScans && !is_finished() && (scan(/*needs_matching_call=*/true) || scan(/*needs_matching_call=*/false))) {
  }
  if (is_finished()) known_.remember(walk_.frames, segments);
  return walk_;
}

void StackWalker::follow(const Registers& registers) {
  unwinder_->unwind(registers, *stack_, [this](const UnwindStep& step) { return take_step(step); });
}

bool StackWalker::is_in_file(const CodePlace& place) const {
  return place.file != nullptr && !code_->index_of(*place.file).bytes().empty();
}

bool StackWalker::may_return_to(const CodePlace& place) const {
  if (!kScans || !is_in_file(place)) return place.is_code;
  return x86_call_before(code_->index_of(*place.file).bytes(), place.offset).has_value();
}

bool StackWalker::ends_segment(const UnwindStep& step) const {
  const CodePlace callee = code_->place_of(walk_.frames.back().address);
  if (!segments_.empty()) {
    return callee.file == interpreter_ &&
           step.highest_read - segments_[walk_.whole_segments].end < kLargestInterpreterFrame;
  }
  // The C library starts each thread, in a function whose table says that it has no caller.
  return step.return_address == 0 && !step.lacked_memory && walk_.frames.size() > 1 &&
         (callee.library().starts_with("libc.") || callee.library().starts_with("libc-"));
}

bool StackWalker::take_step(const UnwindStep& step) {
  if (ends_segment(step)) ++walk_.whole_segments;
  if (is_finished() || step.return_address == 0 || walk_.frames.size() >= kMostFrames) return false;
  const Address inner = walk_.frames.back().slot;
  // Only the innermost function can have its return address in a register.
  if (step.slot == 0 ? walk_.frames.size() > 1 : step.slot <= inner) return false;
  if (!segments_.empty() && step.slot >= segments_[walk_.whole_segments].end) return false;
  const CodePlace caller = code_->place_of(step.return_address);
  walk_.has_met_unknown_code |= !caller.is_code;
  if (!may_return_to(caller)) return false;
  walk_.frames.push_back({step.return_address - 1, std::max(step.slot, inner), walk_.whole_segments});
  if (known_.complete(walk_.frames, segments_, *stack_)) {
    walk_.whole_segments = all_segments();
    return false;
  }
  return !kScans || is_in_file(caller);
}

// A dead frame may have left its return address behind. So the first pass takes only a call that can lead to the
// function at hand: one through a pointer, or one to its start. The second is for tail calls, and those by way of a
// PLT.
bool StackWalker::scan(bool needs_matching_call) {
  const WalkedFrame last = walk_.frames.back();
  const CodePlace callee = code_->place_of(last.address);
  const Symbol* function = code_->symbol_at(callee);
  const auto matches = [&](const CodePlace& caller, const CallSite& call) {
    if (!call.target) return true;
    if (caller.file != callee.file) return false;
    return function != nullptr ? call.target == function->start
                               : callee.offset - *call.target < kLargestNamelessFunction;
  };
  const Address end = segments_.empty() ? UINT64_MAX : segments_[walk_.whole_segments].end;
  for (Address slot = (last.slot + kWord) & ~(kWord - 1); slot < end && tries_left_ > 0; slot += kWord) {
    const std::optional<std::uint64_t> word = stack_->word_at(slot);
    if (!word) break;
    const CodePlace caller = code_->place_of(*word);
    if (!is_in_file(caller)) continue;
    const auto call = x86_call_before(code_->index_of(*caller.file).bytes(), caller.offset);
    if (call && matches(caller, *call) == needs_matching_call && resume_at(slot, *word)) return true;
  }
  return false;
}

// A caller may find its frame through rbp or rbx. If the callee has changed those, it has saved them nearby.
bool StackWalker::resume_at(Address slot, Address return_address) {
  Registers registers = stack_->registers();
  registers.instruction = return_address - 1;
  registers.general[Registers::kStackPointer] = slot + kWord;
  std::vector<Address> saved{registers.general[kRbp], registers.general[kRbx]};
  for (Address words = 1; words <= kSavedWords; ++words)
    saved.push_back(stack_->word_at(slot - words * kWord).value_or(0));
  std::erase_if(saved, [&](Address value) { return value <= slot || !stack_->word_at(value); });
  // The nearest first, since an outer frame's pointer would skip frames.
  std::ranges::sort(saved);
  saved.erase(std::ranges::unique(saved).begin(), saved.end());
  if (saved.empty()) return try_registers(registers, slot);
  return std::ranges::any_of(saved, [&](Address value) {
    registers.general[kRbp] = registers.general[kRbx] = value;
    return try_registers(registers, slot);
  });
}

bool StackWalker::try_registers(const Registers& registers, Address slot) {
  if (tries_left_-- <= 0) return false;
  const std::size_t frames = walk_.frames.size();
  const std::size_t segment = walk_.whole_segments;
  walk_.frames.push_back({registers.instruction, slot, segment});
  follow(registers);
  if (walk_.whole_segments == segment) walk_.frames.resize(frames);
  return walk_.whole_segments > segment;
}

}  // namespace laptime::inline collect::inline unwind
