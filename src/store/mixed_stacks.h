// Puts a sample's native callers between its Python frames.
#pragma once

#include <map>
#include <string>
#include <tuple>
#include <vector>

#include "format/process_trace.h"
#include "store/call_tree.h"

namespace laptime::inline store {

// Each is the outermost first.
struct MixedStack {
  struct Frame {
    bool is_native = false;
    std::uint32_t id = 0;  // among the log's frames, or its native ones
  };

  std::vector<Frame> outer;     // down to the innermost Python frame
  std::vector<NativeId> inner;  // the callers inside it, which stand under the operator
};

// Only samples in user code are unwound, and a pool's thread has none of its caller's frames. So that a Python function
// stays in one place of a tree, such stacks borrow the native frames through which the same call was seen elsewhere.
class StackMixer {
 public:
  explicit StackMixer(const ProcessTrace& log);

  MixedStack mix(StackId stack, NativeId callers, bool borrows) const;
  // It goes by its short name, and is valid as long as this is.
  CallFrame frame_of(NativeId id);

 private:
  // The calling line, and the function and file that it calls.
  using Call = std::tuple<StackId, TextId, TextId>;

  Call call_of(StackId callee) const;

  const ProcessTrace* log_;
  std::map<Call, NativeId> segments_;                        // the innermost frame of each
  std::map<std::pair<TextId, TextId>, std::string> labels_;  // by symbol and library
};

inline bool is_unwound(const StackSample& sample) {
  return sample.state == SampleState::kNative || sample.state == SampleState::kPython;
}

}  // namespace laptime::inline store
