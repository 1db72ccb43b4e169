#include "collect/unwind/symbolizer.h"

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/auxv.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <array>

#include "base/text.h"

namespace laptime::inline collect::inline unwind {
namespace {

constexpr std::size_t kMostMappings = 100'000;

std::uint64_t hexadecimal(std::string_view text) {
  if (text.starts_with("0x")) text.remove_prefix(2);
  return static_cast<std::uint64_t>(parse_integer(text, 16).value_or(0));
}

// Of a map from starts to things with an end.
auto* range_at(auto& ranges, Address address) {
  const auto after = ranges.upper_bound(address);
  return after != ranges.begin() && address < std::prev(after)->second.end ? &std::prev(after)->second : nullptr;
}

// Newer code takes the place of older.
void erase_overlaps(auto& ranges, Address start, Address end) {
  auto first = ranges.lower_bound(start);
  if (first != ranges.begin() && std::prev(first)->second.end > start) --first;
  ranges.erase(first, ranges.lower_bound(end));
}

std::string identity_of(const std::string& path) {
  struct stat status{};
  if (stat(path.c_str(), &status) != 0) return "";
  return fmt::format("{} {} {} {}.{}", status.st_dev, status.st_ino, status.st_size, status.st_mtim.tv_sec,
                     status.st_mtim.tv_nsec);
}

// gVisor gives the vDSO no name, and maps it at the same address in all processes.
bool is_vdso(std::string_view path, Address start) {
  return path == "[vdso]" || (path.empty() && start == getauxval(AT_SYSINFO_EHDR));
}

}  // namespace

void Symbolizer::set_root(const std::string& folder) { root_ = FileDescriptor::open(folder, O_PATH | O_DIRECTORY); }

std::string Symbolizer::path_to(const std::string& path) const {
  if (!path.starts_with('/')) return "";
  const std::string rooted = fmt::format("/proc/self/fd/{}{}", root_.get(), path);
  return root_ && path_exists(rooted) ? rooted : path;
}

void Symbolizer::add_mappings(std::string_view lines) {
  if (lines.empty()) return;
  if (mappings_.size() > kMostMappings) mappings_.clear();
  loaded_.clear();
  std::string_view last_key;
  Address first_segment = 0;
  while (!lines.empty()) {
    std::string_view line = take_line(lines);
    std::string_view range = take_word(line);
    const bool is_code = take_word(line).find('x') != std::string_view::npos;
    const Address start = hexadecimal(take_until(range, '-'));
    const Address end = hexadecimal(range);
    const std::uint64_t offset = hexadecimal(take_word(line));
    skip_words(line, 1);
    const std::string_view key = trim(line);
    skip_words(line, 1);
    const std::string_view path = is_vdso(trim(line), start) ? "[vdso]" : trim(line);
    const bool has_file = path.starts_with('/') || path == "[vdso]";
    if (has_file && std::exchange(last_key, key) != key) first_segment = start;
    if (!is_code || end <= start) continue;

    erase_overlaps(mappings_, start, end);
    Mapping& mapping = mappings_[start] = {end, has_file ? start - offset : 0};
    if (!has_file) continue;
    const CodeFile file{std::string(path), std::string(path.substr(path.rfind('/') + 1))};
    mapping.file = &files_.try_emplace(std::string(key), file).first->second;
    if (loaded_.empty() || loaded_.back().file != mapping.file) loaded_.push_back({mapping.file, first_segment});
    loaded_.back().end = end;
  }
}

void Symbolizer::add_generated(std::string_view lines) {
  while (!lines.empty()) {
    std::string_view line = take_line(lines);
    const Address start = hexadecimal(take_word(line));
    const Address end = start + hexadecimal(take_word(line));
    if (end <= start) continue;
    erase_overlaps(generated_, start, end);
    generated_[start] = {start, end, std::string(trim(line))};
  }
}

void Symbolizer::forget_generated() {
  generated_.clear();
  jit_map_sizes_.clear();
}

void Symbolizer::read_jit_map(const std::string& path) {
  const std::string own_path = path_to(path);
  struct stat status{};
  if (lstat(own_path.c_str(), &status) != 0 || !S_ISREG(status.st_mode) || status.st_uid != geteuid()) return;
  if (std::exchange(jit_map_sizes_[path], status.st_size) != status.st_size)
    add_generated(read_text(own_path).value_or(""));
}

bool Symbolizer::close_changed_files() {
  bool has_changed = false;
  for (auto& [key, file] : files_) {
    if (!file.index) continue;
    // One that was deleted keeps its contents.
    const std::string identity = identity_of(path_to(file.path));
    if (identity.empty() || identity == file.identity) continue;
    file.index.reset();
    has_changed = true;
  }
  return has_changed;
}

CodePlace Symbolizer::place_of(Address address) const {
  const Mapping* mapping = range_at(mappings_, address);
  if (mapping == nullptr) return {range_at(generated_, address) != nullptr, nullptr, address};
  return {true, mapping->file, address - mapping->file_start};
}

ElfIndex& Symbolizer::index_of(CodeFile& file) {
  if (file.index) return *file.index;
  const std::string path = path_to(file.path);
  file.identity = identity_of(path);
  std::erase_if(*libraries_, [](const auto& entry) { return entry.second.expired(); });
  std::weak_ptr<ElfIndex>& shared = (*libraries_)[file.identity];
  file.index = shared.lock();
  if (!file.index) shared = file.index = std::make_shared<ElfIndex>(path);
  return *file.index;
}

const Symbol* Symbolizer::symbol_at(const CodePlace& place) {
  return place.file != nullptr ? index_of(*place.file).find(place.offset) : range_at(generated_, place.offset);
}

bool is_spinning(std::string_view symbol, std::string_view library) {
  constexpr auto kRuntimes = std::to_array<std::string_view>({"libgomp", "libomp.", "libomp-", "libiomp5"});
  // OpenBLAS's own pool, and Eigen's in TensorFlow and JAX.
  return std::ranges::any_of(kRuntimes, [&](auto name) { return library.starts_with(name); }) ||
         holds_any(symbol,
                   {"sched_yield", "blas_thread_server", "exec_blas_async_wait", "::WorkerLoop(", "::WaitForWork("});
}

}  // namespace laptime::inline collect::inline unwind
