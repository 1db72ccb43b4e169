#include "report/shown_stacks.h"

#include "base/text.h"

namespace laptime::inline report {
namespace {

// Libraries are told apart by colour.
std::string_view package_in(std::string_view file) {
  const std::size_t packages = file.rfind("-packages/");
  if (packages == std::string_view::npos) return "python";
  file.remove_prefix(packages + 10);
  return file.substr(0, file.find_first_of("/."));
}

CallFrame as_shown(CallFrame frame, const std::map<std::optional<std::string_view>, SourceFile>& files) {
  if (frame.kind != FrameKind::kFunction) return frame;
  if (!frame.is_users) {
    if (frame.name == "<module>") frame.name = "import";
    frame.module = package_in(frame.file.value_or(""));
    return frame;
  }
  const SourceFile& file = files.at(frame.file);
  if (const std::string_view text = file.line(frame.line); !text.empty()) frame.name = text;
  frame.module = "__main__";
  frame.file = file.name;
  if (file.is_cell) frame.cell_code = file.code;
  return frame;
}

}  // namespace

std::vector<NodeId> copy_as_shown(const CallTree& stacks,
                                  const std::map<std::optional<std::string_view>, SourceFile>& files, CallTree& copy) {
  std::vector<NodeId> nodes{0, 1, 2};
  for (NodeId node = kThreadGroups; node < stacks.size(); ++node) {
    const CallFrame& frame = stacks[node];
    // In some libraries, decorators are every second row.
    const bool only_wraps = frame.kind == FrameKind::kFunction && !frame.is_users &&
                            holds_any(frame.name, {"<locals>.wrap", "Module._call_impl", "Module._wrapped_call_impl"});
    const NodeId parent = nodes[stacks.parent(node)];
    nodes.push_back(only_wraps ? parent : copy.child(parent, as_shown(frame, files)));
  }
  return nodes;
}

}  // namespace laptime::inline report
