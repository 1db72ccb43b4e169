#include "collect/sampler/stack_table.h"

#include <algorithm>
#include <array>
#include <ranges>

#include "base/code_origins.h"
#include "base/text.h"

namespace laptime::inline collect::inline sampler {
namespace {

// Past it, a new stack is cut to the part that is known.
constexpr std::size_t kMostNodes = 1'000'000;
constexpr auto kHarnessPackages = std::to_array<std::string_view>(
    {"IPython", "ipykernel", "ipykernel_launcher.py", "laptime", "debugpy", "jupyter_client"});

bool is_cython(std::string_view file) { return file.ends_with(".pyx") || file.ends_with(".pxd"); }

}  // namespace

StackTable::Role StackTable::role_of(const SourceLine& line, bool in_worker) const {
  const std::string_view file = line.file;
  if (std::ranges::any_of(folders_.laptime, [&](const std::string& folder) { return file.starts_with(folder); })) {
    const bool wraps =
        file.ends_with("/_laps.py") ? !line.function.starts_with("record.") : file.ends_with("/_hooks.py");
    if (wraps) return Role::kScaffolding;
    return file.ends_with("/_profiling.py") || file.ends_with("/_mode.py") || file.ends_with("/_followers.py") ||
                   file.ends_with("/_jit_names.py") || file.find("/_frameworks/") != std::string_view::npos
               ? Role::kProfiler
               : Role::kHarness;
  }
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

StackTable::Found StackTable::add(std::span<const std::uint32_t> lines, bool is_programs_main_thread) {
  Found found;
  // The libraries that the harness calls are hidden with it, until the user's code is met.
  bool hidden = false;
  bool runs_users_code = false;
  bool in_cell_magic = false;
  Role caller = Role::kUsers;
  for (const std::uint32_t number : lines | std::views::reverse) {
    if (number == 0) continue;
    const Line& line = lines_[number];
    // Such as a line of a .pth file, or the methods that a dataclass gets.
    if (line.role == Role::kUsers && line.is_made_from_text && caller == Role::kLibrary) continue;
    caller = line.role;
    if (line.role == Role::kProfiler) return {.is_harness = true};
    // The cell's body takes the place of the line that IPython has made of the magic.
    if (line.role == Role::kUsers && std::exchange(in_cell_magic, false)) found.stack = 0;
    in_cell_magic |= line.role == Role::kCellMagic;
    if (line.role == Role::kHarness || line.role == Role::kUsers) hidden = line.role == Role::kHarness;
    if (hidden || line.role == Role::kScaffolding || line.role == Role::kCellMagic) continue;
    runs_users_code |= line.role == Role::kUsers;
    const std::uint64_t key = std::uint64_t{found.stack} << 32 | number;
    if (nodes_.size() == kMostNodes && !nodes_.contains(key)) break;
    const auto [node, is_new] = nodes_.try_emplace(key, static_cast<StackId>(nodes_.size() + 1));
    if (is_new) new_frames_.emplace_back(node->second, line.frame).second.parent = found.stack;
    found.stack = node->second;
    if (line.role == Role::kUsers) found.users_stack = found.stack;
  }
  found.is_harness = hidden && !runs_users_code;
  found.is_awaited = runs_users_code || (is_programs_main_thread && found.stack != 0);
  return found;
}

}  // namespace laptime::inline collect::inline sampler
