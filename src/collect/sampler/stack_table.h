// Interns Python stacks in a prefix tree: a node is a line and its parent, so a sample stores one number for its whole
// stack. The frames of IPython and laptime are left out.
#pragma once

#include <functional>
#include <map>
#include <set>
#include <span>
#include <string>
#include <tuple>
#include <unordered_map>
#include <utility>
#include <vector>

#include "collect/sampler/script_stacks.h"
#include "format/sample_log.h"

namespace laptime::inline collect::inline sampler {

struct CodeFolders {
  // The standard library and installed packages. One without a slash at its end is a single package or module.
  std::vector<std::string> libraries;
  std::set<std::string> laptime;
};

class StackTable {
 public:
  struct Found {
    StackId stack = 0;
    StackId users_stack = 0;  // its part up to the innermost of the user's lines
    bool is_harness = false;  // the thread works for IPython or laptime alone
    bool is_awaited = false;  // it runs the user's code, or is the program's main thread
  };

  enum class Author : std::uint8_t { kUser, kLibrary, kHarness };

  using AddText = std::function<TextId(std::string_view)>;

  StackTable(AddText add_text, CodeFolders folders) : add_text_(std::move(add_text)), folders_(std::move(folders)) {}

  // They count for the lines that are numbered from now on.
  CodeFolders& folders() { return folders_; }

  // Never 0. It is kept in the line's memo. A worker's main program is a pool's, and not the user's.
  std::uint32_t number_of(SourceLine& line, bool in_worker);
  // `lines` are numbers, the innermost first. 0 stands for code that is gone.
  Found add(std::span<const std::uint32_t> lines, bool is_programs_main_thread);
  // The positions in `lines` of the frames of the stack that was added last, the outermost first. Empty if it was cut.
  std::span<const std::size_t> last_shown() const { return shown_positions_; }
  // The user's if any frame is.
  Author author_of(std::span<const std::uint32_t> lines) const;

  // Those that were added since the last call.
  std::vector<std::pair<StackId, StackFrame>> take_frames() { return std::exchange(new_frames_, {}); }
  std::vector<std::string> take_users_files() { return std::exchange(new_files_, {}); }

 private:
  enum class Role : std::uint8_t { kUsers, kLibrary, kScaffolding, kHarness, kCellMagic, kProfiler };
  struct Line {
    Role role;
    StackFrame frame;
    bool is_made_from_text = false;  // by exec or eval, so it belongs to its caller
  };

  struct Shown {
    bool is_harness = false;
    bool runs_users_code = false;
  };

  static Role role_in_laptime(const SourceLine& line);
  Role role_of(const SourceLine& line, bool in_worker) const;
  // Into `shown_positions_`, the outermost first.
  Shown choose_lines(std::span<const std::uint32_t> lines);
  // To the user's outermost and innermost line, and the innermost two of those that it calls.
  void fold_lines();

  AddText add_text_;
  CodeFolders folders_;
  std::vector<Line> lines_{{}};
  std::vector<std::uint32_t> shown_;
  std::vector<std::size_t> shown_positions_;
  std::map<std::tuple<TextId, TextId, std::int64_t, Role>, std::uint32_t> line_numbers_;
  std::unordered_map<std::uint64_t, StackId> nodes_;  // by parent and line
  std::vector<std::pair<StackId, StackFrame>> new_frames_;
  std::set<TextId> users_files_;
  std::vector<std::string> new_files_;
};

}  // namespace laptime::inline collect::inline sampler
