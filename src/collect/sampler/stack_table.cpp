#include "collect/sampler/stack_table.h"

#include <algorithm>
#include <array>
#include <ranges>

#include "base/code_origins.h"
#include "base/text.h"

namespace laptime::inline collect::inline sampler {
namespace {

// Past it, stacks are folded, so that the rest lasts.
constexpr std::size_t kMostWholeNodes = 700'000;
// Past it, a new stack is cut to the part that is known.
constexpr std::size_t kMostNodes = 1'000'000;
constexpr auto kHarnessPackages = std::to_array<std::string_view>(
    {"IPython", "ipykernel", "ipykernel_launcher.py", "laptime", "debugpy", "jupyter_client"});

bool is_cython(std::string_view file) { return file.ends_with(".pyx") || file.ends_with(".pxd"); }

}  // namespace

StackTable::Role StackTable::role_in_laptime(const SourceLine& line) {
  const std::string_view file = line.file;
  const bool wraps = file.ends_with("/_laps.py") ? !line.function.starts_with("record.") : file.ends_with("/_hooks.py");
  if (wraps) return Role::kScaffolding;
  return file.ends_with("/_profiling.py") || file.ends_with("/_mode.py") || file.ends_with("/_followers.py") ||
                 file.ends_with("/_jit_names.py") || file.find("/_frameworks/") != std::string_view::npos
             ? Role::kProfiler
             : Role::kHarness;
}

StackTable::Role StackTable::role_of(const SourceLine& line, bool in_worker) const {
  const std::string_view file = line.file;
  if (std::ranges::any_of(folders_.laptime, [&](const std::string& folder) { return file.starts_with(folder); }))
    return role_in_laptime(line);
  if (file.ends_with("/_laptime_start.py")) return Role::kScaffolding;
  if (file == "<frozen runpy>" || file.starts_with("<frozen importlib") || file.starts_with("<decorator-gen"))
    return Role::kScaffolding;
  // Cython's functions have no frames. Such code has only taken the address of code that was freed since the sample.
  if (is_cython(file)) return Role::kScaffolding;
  bool installed = file.starts_with('<') && !file.starts_with("<ipython") && file != "<stdin>" &&
                   file != kErasedFileName && (file != "<string>" || line.function != "<module>" || in_worker);
  for (const std::string& folder : folders_.libraries) {
    if (!file.starts_with(folder) || (!folder.ends_with('/') && file != folder && file[folder.size()] != '/')) continue;
    installed = true;
    std::string_view rest = file.substr(folder.rfind('/') + 1);
    if (rest == "threading.py" && (line.function.starts_with("Thread._boot") || line.function == "Thread.run"))
      return Role::kScaffolding;
    if (line.function == "InteractiveShell.run_cell_magic") return Role::kCellMagic;
    if (std::ranges::count(kHarnessPackages, take_until(rest, '/')) > 0) return Role::kHarness;
  }
  return installed ? Role::kLibrary : Role::kUsers;
}

std::uint32_t StackTable::number_of(SourceLine& line, bool in_worker) {
  if (line.memo != 0) return line.memo;
  const TextId function = add_text_(line.function);
  const TextId file = add_text_(line.file);
  const Role role = role_of(line, in_worker);
  const auto [entry, is_new] =
      line_numbers_.try_emplace({function, file, line.line, role}, static_cast<std::uint32_t>(lines_.size()));
  if (is_new) {
    lines_.push_back({role, {0, function, file, line.line, role == Role::kUsers}, line.file == "<string>"});
    if (role == Role::kUsers && users_files_.insert(file).second) new_files_.push_back(line.file);
  }
  return line.memo = entry->second;
}

StackTable::Author StackTable::author_of(std::span<const std::uint32_t> lines) const {
  Author author = Author::kLibrary;
  for (const std::uint32_t number : lines) {
    if (number == 0) continue;
    if (lines_[number].role == Role::kUsers) return Author::kUser;
    if (lines_[number].role == Role::kHarness) author = Author::kHarness;
  }
  return author;
}

StackTable::Shown StackTable::choose_lines(std::span<const std::uint32_t> lines) {
  shown_positions_.clear();
  // The libraries that the harness calls are hidden with it, until the user's code is met.
  bool hidden = false;
  bool runs_users_code = false;
  bool in_cell_magic = false;
  Role caller = Role::kUsers;
  for (std::size_t position = lines.size(); position-- > 0;) {
    const std::uint32_t number = lines[position];
    const Line& line = lines_[number];
    // Such as a line of a .pth file, or the methods that a dataclass gets.
    if (number == 0 || (line.role == Role::kUsers && line.is_made_from_text && caller == Role::kLibrary)) continue;
    caller = line.role;
    if (line.role == Role::kProfiler) {
      shown_positions_.clear();
      return {.is_harness = true};
    }
    // The cell's body takes the place of the line that IPython has made of the magic.
    if (line.role == Role::kUsers && std::exchange(in_cell_magic, false)) shown_positions_.clear();
    in_cell_magic |= line.role == Role::kCellMagic;
    if (line.role == Role::kHarness || line.role == Role::kUsers) hidden = line.role == Role::kHarness;
    if (hidden || line.role == Role::kScaffolding || line.role == Role::kCellMagic) continue;
    runs_users_code |= line.role == Role::kUsers;
    shown_positions_.push_back(position);
  }
  return {hidden && !runs_users_code, runs_users_code};
}

void StackTable::fold_lines() {
  constexpr std::size_t kInnermostKept = 2;
  const auto is_users = [this](std::uint32_t number) { return lines_[number].role == Role::kUsers; };
  const auto outermost = std::ranges::find_if(shown_, is_users);
  const auto after_innermost = std::ranges::find_if(shown_ | std::views::reverse, is_users).base();
  std::vector<std::uint32_t> folded;
  if (outermost != shown_.end()) folded.push_back(*outermost);
  if (after_innermost > outermost + (outermost != shown_.end() ? 1 : 0)) folded.push_back(*std::prev(after_innermost));
  const std::span<const std::uint32_t> called(after_innermost, shown_.end());
  std::ranges::copy(called.last(std::min(called.size(), kInnermostKept)), std::back_inserter(folded));
  shown_ = std::move(folded);
  shown_positions_.clear();
}

StackTable::Found StackTable::add(std::span<const std::uint32_t> lines, bool is_programs_main_thread) {
  const Shown shown = choose_lines(lines);
  shown_.clear();
  for (const std::size_t position : shown_positions_) shown_.push_back(lines[position]);
  if (nodes_.size() >= kMostWholeNodes) fold_lines();
  Found found{.is_harness = shown.is_harness};
  for (const std::uint32_t number : shown_) {
    const std::uint64_t key = std::uint64_t{found.stack} << 32 | number;
    if (nodes_.size() == kMostNodes && !nodes_.contains(key)) break;
    const auto [node, is_new] = nodes_.try_emplace(key, static_cast<StackId>(nodes_.size() + 1));
    if (is_new) new_frames_.emplace_back(node->second, lines_[number].frame).second.parent = found.stack;
    found.stack = node->second;
    if (lines_[number].role == Role::kUsers) found.users_stack = found.stack;
  }
  found.is_awaited = shown.runs_users_code || (is_programs_main_thread && found.stack != 0);
  return found;
}

}  // namespace laptime::inline collect::inline sampler
