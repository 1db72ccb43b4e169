#include "store/mixed_stacks.h"

#include <algorithm>
#include <set>

#include "store/symbol_names.h"

namespace laptime::inline store {

StackMixer::StackMixer(const ProcessTrace& log) : log_(&log) {
  std::set<std::pair<StackId, NativeId>> seen;
  for (const StackSample& sample : log.samples) {
    if (sample.callers == 0 || !seen.emplace(sample.stack, sample.callers).second) continue;
    const std::vector<MixedStack::Frame> outer = mix(sample.stack, sample.callers, /*borrows=*/false).outer;
    for (std::size_t index = 1; index < outer.size(); ++index) {
      if (!outer[index].is_native && outer[index - 1].is_native)
        segments_.try_emplace(call_of(outer[index].id), outer[index - 1].id);
    }
  }
}

StackMixer::Call StackMixer::call_of(StackId callee) const {
  const StackFrame& frame = log_->frames[callee];
  return {frame.parent, frame.function, frame.file};
}

MixedStack StackMixer::mix(StackId stack, NativeId callers, bool borrows) const {
  const std::vector<NativeFrame>& frames = log_->native_frames;
  MixedStack mixed;
  for (; callers != 0 && frames[callers].python_frames <= 0; callers = frames[callers].parent)
    mixed.inner.push_back(callers);
  for (std::int64_t inside = 1; stack != 0; stack = log_->frames[stack].parent, ++inside) {
    mixed.outer.push_back({false, stack});
    std::int64_t segment = inside;
    if (borrows) {
      const auto seen = segments_.find(call_of(stack));
      callers = seen != segments_.end() ? seen->second : 0;
      segment = frames[callers].python_frames;
    }
    for (; callers != 0 && frames[callers].python_frames <= segment; callers = frames[callers].parent)
      mixed.outer.push_back({true, callers});
  }
  std::ranges::reverse(mixed.inner);
  std::ranges::reverse(mixed.outer);
  return mixed;
}

CallFrame StackMixer::frame_of(NativeId id) {
  const NativeFrame& frame = log_->native_frames[id];
  if (frame.library == 0) return {"(unknown callers)", FrameKind::kState};
  std::string& label = labels_[{frame.symbol, frame.library}];
  if (label.empty()) label = sample_label(SampleState::kNative, log_->texts[frame.symbol], log_->texts[frame.library]);
  return {.name = label, .kind = FrameKind::kNative, .file = log_->texts[frame.library]};
}

}  // namespace laptime::inline store
