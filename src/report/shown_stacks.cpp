#include "report/shown_stacks.h"

#include <algorithm>
#include <numeric>
#include <ranges>

#include "base/text.h"

namespace laptime::inline report {
namespace {

// Libraries are told apart by colour.
std::string_view package_of(std::string_view file) {
  const std::size_t packages = file.rfind("-packages/");
  if (packages == std::string_view::npos) return "python";
  file.remove_prefix(packages + 10);
  return file.substr(0, file.find_first_of("/."));
}

// The user's lines go by their text.
CallFrame shown_frame(CallFrame frame, const SourceFiles& files) {
  if (!frame.is_users) {
    if (frame.name == "<module>") frame.name = "import";
    frame.module = package_of(frame.file.value_or(""));
    return frame;
  }
  const SourceFile& file = files.at(frame.file);
  if (const std::string_view text = file.line(frame.line); !text.empty()) frame.name = text;
  frame.module = "__main__";
  frame.file = file.name;
  if (file.is_cell) frame.cell_code = file.code;
  return frame;
}

// In some libraries, decorators are every second row. So are PyTorch's dispatcher and autograd engine among the native
// frames.
bool only_passes_on(const CallFrame& code) {
  if (code.kind == FrameKind::kFunction)
    return !code.is_users && holds_any(code.name, {"<locals>.wrap", "Module._call_impl", "Module._wrapped_call_impl"});
  constexpr auto kPlumbing = std::to_array<std::string_view>(
      {"at::_ops::", "c10::Dispatcher::", "c10::impl::wrap_kernel_functor", "torch::autograd::VariableType::",
       "torch::autograd::Engine::", "torch::autograd::python::PythonEngine::", "torch::autograd::Node::"});
  return std::ranges::any_of(kPlumbing, [&](std::string_view prefix) { return code.name.starts_with(prefix); });
}

}  // namespace

ShownNodes::ShownNodes(const CallTree& stacks, const SourceFiles& files, CallTree& shown)
    : stacks_(&stacks), files_(&files), shown_(&shown), frames_(stacks.frames().size()), nodes_(stacks.size()) {
  std::iota(nodes_.begin(), nodes_.begin() + kThreadGroups, 0);
}

NodeId ShownNodes::operator[](NodeId node) {
  std::vector<NodeId> unknown;
  for (; !stacks_->is_root(node) && nodes_[node] == 0; node = stacks_->parent(node)) unknown.push_back(node);
  NodeId shown = nodes_[node];
  for (const NodeId inner : unknown | std::views::reverse) nodes_[inner] = shown = child(shown, inner);
  return shown;
}

NodeId ShownNodes::child(NodeId shown, NodeId original) {
  const CallFrame& code = (*stacks_)[original];
  const bool is_python = code.kind == FrameKind::kFunction;
  if (only_passes_on(code)) return shown;
  FrameId& frame = frames_[stacks_->nodes()[original].frame];
  if (frame == 0) frame = shown_->add_frame(is_python ? shown_frame(code, *files_) : CallFrame{code.name, code.kind});
  return shown_->child(shown, frame);
}

}  // namespace laptime::inline report
