// Puts a sample's native callers between its Python frames.
#pragma once

#include <string>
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

MixedStack mix_stacks(const ProcessTrace& log, StackId stack, NativeId callers);

// Finds native frames in a tree, by their short names.
class NativeLabels {
 public:
  explicit NativeLabels(const ProcessTrace& log) : log_(&log) {}

  // Valid as long as this is.
  CallFrame frame_of(NativeId id);

 private:
  const ProcessTrace* log_;
  std::map<std::pair<TextId, TextId>, std::string> labels_;  // by symbol and library
};

}  // namespace laptime::inline store
