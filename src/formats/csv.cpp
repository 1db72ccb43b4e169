#include "formats/csv.h"

#include <fcntl.h>
#include <fmt/format.h>
#include <unistd.h>

#include <cerrno>
#include <cmath>
#include <cstdio>

#include "base/error.h"
#include "base/file.h"

namespace laptime {
namespace {

class AtomicFile {
 public:
  explicit AtomicFile(std::string path)
      : path_(std::move(path)),
        draft_(fmt::format("{}.{}.part", path_, getpid())),
        file_(FileDescriptor::open(draft_, O_WRONLY | O_CREAT | O_TRUNC, 0666)) {
    check(file_ ? 0 : errno);
  }
  AtomicFile(const AtomicFile&) = delete;
  AtomicFile& operator=(const AtomicFile&) = delete;
  ~AtomicFile() { unlink(draft_.c_str()); }

  void append(std::string_view bytes) const { check(write_all(file_.get(), bytes)); }
  void finish() const { check(std::rename(draft_.c_str(), path_.c_str()) == 0 ? 0 : errno); }

 private:
  void check(int error) const {
    if (error == 0) return;
    throw Error(Error::Kind::kSystem,
                fmt::format("cannot write {} ({}); choose another path", path_, describe_errno(error)));
  }

  std::string path_;
  std::string draft_;
  FileDescriptor file_;
};

// Past apostrophes too, so that the guard can be taken off again without doubt.
bool looks_like_formula(std::string_view text) {
  const std::size_t start = text.find_first_not_of("' \t\r\n");
  return start != std::string_view::npos && std::string_view("=+-@").find(text[start]) != std::string_view::npos;
}

std::string field_of(std::string_view text) {
  std::string guarded = guard_formula(text);
  // Semicolons and tabs separate fields where a spreadsheet guesses.
  if (guarded.find_first_of(",;\t\"\r\n") == std::string::npos) return guarded;
  std::string quoted = "\"";
  for (const char c : guarded) quoted.append(c == '"' ? 2 : 1, c);
  return quoted + '"';
}

void append_field(const FrameColumn& column, std::size_t row, std::string& out) {
  if (const auto* labels = std::get_if<Labels>(&column.data)) {
    if (const std::int32_t index = labels->indices[row]; index >= 0)
      out += field_of(labels->values[static_cast<std::size_t>(index)]);
  } else if (const double value = std::get<Numbers>(column.data)[row]; !std::isnan(value)) {
    fmt::format_to(std::back_inserter(out), "{}", value);
  }
}

}  // namespace

std::string guard_formula(std::string_view text) { return (looks_like_formula(text) ? "'" : "") + std::string(text); }

std::string_view unguard_formula(std::string_view text) {
  return text.starts_with('\'') && looks_like_formula(text) ? text.substr(1) : text;
}

void write_csv(const Frame& frame, const std::string& path) {
  constexpr std::size_t kBufferBytes = 1 << 20;
  const AtomicFile file(path);
  std::string out;
  for (const FrameColumn& column : frame) out += field_of(column.name) + ',';
  out.back() = '\n';
  for (std::size_t row = 0; row < row_count(frame); ++row) {
    for (const FrameColumn& column : frame) {
      append_field(column, row, out);
      out += ',';
    }
    out.back() = '\n';
    if (out.size() > kBufferBytes) file.append(std::exchange(out, {}));
  }
  file.append(out);
  file.finish();
}

void write_file(const std::string& path, std::string_view content) {
  const AtomicFile file(path);
  file.append(content);
  file.finish();
}

}  // namespace laptime
