#include "collect/stacks/python_process.h"

#include <fmt/format.h>

#include <filesystem>
#include <ranges>

#include "base/proc_stat.h"
#include "base/text.h"

namespace laptime::inline collect::inline stacks {
namespace {

// The last of NSpid is its id in its own namespace.
std::optional<std::int64_t> innermost_id(const std::string& status) {
  const std::size_t start = status.find("\nNSpid:");
  if (start == std::string::npos) return std::nullopt;
  std::string_view rest = std::string_view(status).substr(start + 1);
  const std::string_view line = take_line(rest);
  return parse_integer(line.substr(line.rfind('\t') + 1));
}

}  // namespace

PythonProcess::Access PythonProcess::open() {
  interpreter_.reset();
  cells_ = {};
  our_ids_.clear();
  const SystemRoot root;
  const std::optional<std::string> maps = read_text(root.proc(pid_, "maps"));
  if (!maps || maps->empty()) {
    const auto stat = read_stat(root, pid_);
    if (!stat || stat->ended()) return Access::kGone;
    return maps ? Access::kNotPython : Access::kDenied;
  }
  std::error_code error;
  const std::filesystem::path program = std::filesystem::read_symlink(root.proc(pid_, "exe"), error);
  const std::vector<Address> candidates = interpreter_candidates(*maps, program.native());
  // A loan from before an exec is void.
  if (!memory_.load<char>(candidates.back())) memory_.borrow({});
  auto found = Interpreter::find(memory_, candidates);
  if (auto* interpreter = std::get_if<std::unique_ptr<Interpreter>>(&found)) {
    interpreter_ = std::move(*interpreter);
    return Access::kReadable;
  }
  if (memory_.refusal() == ESRCH) return Access::kGone;
  const bool looks_like_python = candidates.size() > 1 || program.filename().native().starts_with("python");
  if (memory_.refusal() != 0 && looks_like_python) return Access::kDenied;
  unsupported_ = std::get<NoInterpreter>(found).unsupported;
  return unsupported_.empty() ? Access::kNotPython : Access::kUnsupported;
}

void PythonProcess::map_thread_ids(const std::map<pid_t, Address>& states) {
  const SystemRoot root;
  const auto own_id = [&](pid_t thread) {
    const std::string status = read_text(root.proc(pid_, fmt::format("task/{}/status", thread))).value_or("");
    return static_cast<pid_t>(innermost_id(status).value_or(thread));
  };
  const bool is_nested = own_id(pid_) != pid_;
  our_ids_.clear();
  for (const std::string& name : list_folder(root.proc(pid_, "task"))) {
    const auto id = static_cast<pid_t>(parse_integer(name).value_or(0));
    our_ids_[is_nested ? own_id(id) : id] = id;
  }
  // After a fork, early releases of 3.11 leave the parent's id in the thread's state.
  pid_t unclaimed = states.contains(own_id(pid_)) ? 0 : pid_;
  for (const pid_t id : states | std::views::keys) {
    if (!our_ids_.contains(id)) our_ids_[id] = std::exchange(unclaimed, 0);
  }
}

std::optional<std::map<pid_t, Address>> PythonProcess::threads() {
  const auto states = interpreter_->threads();
  if (!states) return std::nullopt;
  if (!std::ranges::all_of(*states | std::views::keys, [this](pid_t id) { return our_ids_.contains(id); }))
    map_thread_ids(*states);
  std::map<pid_t, Address> threads;
  for (const auto& [id, state] : *states) {
    if (our_ids_[id] != 0) threads[our_ids_[id]] = state;
  }
  return threads;
}

PythonProcess::Stack PythonProcess::read_stack(PythonThread& thread) {
  Stack stack{interpreter_->read_stack(thread)};
  stack.cell_file = cells_.follow(*interpreter_, stack);
  return stack;
}

std::string PythonProcess::path_to(std::string_view file) const {
  return SystemRoot().proc(pid_, file.starts_with('/') ? "root" : "cwd/") + std::string(file);
}

std::optional<SourceText> PythonProcess::source_of(const std::string& file) const {
  if (auto cell = cells_.find(*interpreter_, file)) return cell;
  const std::string path = path_to(file);
  std::error_code error;
  // Files of /proc have no size, and may have no end.
  const std::uintmax_t size = std::filesystem::file_size(path, error);
  auto code = !error && size > 0 && size <= kLargestSourceFile ? read_text(path) : std::nullopt;
  return code ? std::optional(SourceText{std::nullopt, *std::move(code)}) : std::nullopt;
}

}  // namespace laptime::inline collect::inline stacks
