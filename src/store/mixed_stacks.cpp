#include "store/mixed_stacks.h"

#include <algorithm>

#include "store/symbol_names.h"

namespace laptime::inline store {

MixedStack mix_stacks(const ProcessTrace& log, StackId stack, NativeId callers) {
  MixedStack mixed;
  const auto take_callers = [&](std::int64_t python_frames, const auto& add) {
    for (; callers != 0 && log.native_frames[callers].python_frames <= python_frames;
         callers = log.native_frames[callers].parent)
      add(callers);
  };
  take_callers(0, [&](NativeId id) { mixed.inner.push_back(id); });
  for (std::int64_t inside = 1; stack != 0; stack = log.frames[stack].parent, ++inside) {
    mixed.outer.push_back({false, stack});
    take_callers(inside, [&](NativeId id) { mixed.outer.push_back({true, id}); });
  }
  std::ranges::reverse(mixed.inner);
  std::ranges::reverse(mixed.outer);
  return mixed;
}

CallFrame NativeLabels::frame_of(NativeId id) {
  const NativeFrame& frame = log_->native_frames[id];
  if (frame.library == 0) return {"(unknown callers)", FrameKind::kState};
  std::string& label = labels_[{frame.symbol, frame.library}];
  if (label.empty()) label = sample_label(SampleState::kNative, log_->texts[frame.symbol], log_->texts[frame.library]);
  return {.name = label, .kind = FrameKind::kNative, .file = log_->texts[frame.library]};
}

}  // namespace laptime::inline store
