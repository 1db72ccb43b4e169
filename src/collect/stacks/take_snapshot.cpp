#include "collect/stacks/take_snapshot.h"

#include <fmt/format.h>
#include <unistd.h>

#include <deque>
#include <filesystem>

#include "base/error.h"
#include "base/identity.h"
#include "base/kernel_count.h"
#include "base/launcher.h"
#include "base/proc_stat.h"
#include "base/text.h"
#include "collect/stacks/denial.h"
#include "collect/stacks/installed_code.h"
#include "collect/stacks/native_reader.h"
#include "collect/stacks/thread_probe.h"
#include "format/folder.h"

namespace laptime::inline collect::inline stacks {
namespace {

using Access = PythonProcess::Access;

class SnapshotTaker {
 public:
  // With `libdw`, it reads native frames too.
  explicit SnapshotTaker(const Libdw* libdw) : libdw_(libdw) {}

  // Gives why it could not be read, in words that follow "process N".
  std::optional<std::string> add(pid_t pid) {
    PythonProcess python(pid);
    const Access access = python.open();
    const std::optional<ProcStat> stat = read_stat(SystemRoot(), pid);
    if (access == Access::kGone || !stat) return "has ended";
    if (access == Access::kNotPython) return fmt::format("is {}, which runs no CPython", in_quotes(stat->name));
    std::optional<std::string> obstacle;
    if (access == Access::kUnsupported)
      obstacle = fmt::format("runs {}; laptime reads Python 3.11 to 3.15", python.unsupported());
    if (access == Access::kDenied) {
      const Denial denial = explain_denial(pid);
      obstacle = fmt::format("can't be read, since {}; {}", denial.cause, denial.remedy);
    }
    if (obstacle) {
      snapshot.notes.push_back(fmt::format("process {} {}", pid, *obstacle));
      return obstacle;
    }
    const auto member = membership_in(read_text(SystemRoot().proc(pid, "environ")).value_or(""));
    SnapshotProcess process{.host = host_,
                            .pid = pid,
                            .parent = stat->parent,
                            .rank = member ? std::optional(member->rank) : std::nullopt,
                            .name = stat->name,
                            .python = python.interpreter()->objects().layout().version.text(),
                            .is_forked = stat->forked};
    add_threads(python, process);
    if (process.threads.empty()) return "is starting or ending, and runs no Python code";
    snapshot.processes.push_back(std::move(process));
    return std::nullopt;
  }

  StackSnapshot snapshot;

 private:
  static constexpr int kMostTries = 5;

  void add_threads(PythonProcess& python, SnapshotProcess& process) {
    auto states = python.threads();
    for (int tries = 1; !states && tries < kMostTries; ++tries) states = python.threads();
    if (libdw_ != nullptr && states && !states->empty()) {
      readers_.emplace_back(python.pid(), *libdw_, libraries_);
      // A library's own threads have no state in the interpreter.
      for (const std::string& name : list_folder(SystemRoot().proc(python.pid(), "task")))
        states->try_emplace(static_cast<pid_t>(parse_integer(name).value_or(python.pid())));
    }
    for (const auto& [id, state] : states.value_or(std::map<pid_t, Address>())) {
      ThreadProbe probe(python.pid(), id);
      const ThreadWait wait = probe.wait();
      PythonThread thread{state};
      auto [stack, native, obstacle] = read_stack(python, id, thread);
      if (!obstacle.empty())
        snapshot.notes.push_back(
            fmt::format("thread {} of process {} has no native frames, since {}", id, process.pid, obstacle));
      if (stack.is_cut)
        snapshot.notes.push_back(fmt::format("thread {} of process {} is deeper than the {} calls that are shown", id,
                                             process.pid, stack.frames.size()));
      const auto name = id == process.pid ? "MainThread" : python.interpreter()->thread_name(stack);
      SnapshotThread read{.id = id,
                          .name = name ? *name : probe.name(),
                          .wait = wait,
                          .is_torn = stack.is_torn,
                          .native = std::move(native)};
      for (const LocatedFrame& frame : stack.frames)
        read.frames.push_back(describe(python, *frame.source, process.is_forked));
      process.threads.insert(id == process.pid ? process.threads.begin() : process.threads.end(), std::move(read));
    }
  }

  NativeStack read_stack(PythonProcess& python, pid_t id, PythonThread& thread) {
    NativeStack stack;
    if (libdw_ != nullptr) {
      stack = readers_.back().read(python, id, thread);
      if (stack.obstacle.empty()) return stack;
    }
    stack.python = python.read_stack(thread);
    for (int tries = 1; stack.python.is_torn && tries < kMostTries; ++tries) stack.python = python.read_stack(thread);
    return stack;
  }

  SnapshotFrame describe(const PythonProcess& python, SourceLine& line, bool in_worker) {
    installed_.examine(python, line.file, table_.folders());
    const bool is_users = table_.author_of(std::array{table_.number_of(line, in_worker)}) == StackTable::Author::kUser;
    SnapshotFrame frame{line.function, line.file, line.line, "", is_users};
    if (!is_users) return frame;
    std::optional<SourceText>& source = sources_[line.file];
    if (!source) source = python.source_of(line.file);
    if (source) {
      frame.code = line_in(source->code, line.line);
      frame.file = source->cell.value_or(line.file);
    }
    return frame;
  }

  const Libdw* libdw_;
  OpenLibraries libraries_;
  std::deque<NativeReader> readers_;  // all are kept, so that the processes share their libraries' symbols
  std::string host_ = ProcessIdentity::of_this_process().host;
  TextPool texts_;
  StackTable table_{[this](std::string_view text) { return texts_.add(text); }, {}};
  InstalledCode installed_;
  std::map<std::string, std::optional<SourceText>> sources_;
};

}  // namespace

pid_t checked_process(std::int64_t pid) {
  const auto status =
      pid > 0 && pid <= INT32_MAX ? read_text(SystemRoot().proc(static_cast<pid_t>(pid), "status")) : std::nullopt;
  const auto process = static_cast<pid_t>(keyed_integer(status.value_or(""), "Tgid:").value_or(0));
  if (geteuid() != 0 && status && keyed_integer(*status, "Uid:") != geteuid())
    throw Error(Error::Kind::kSystem, fmt::format("process {} belongs to another user; run laptime as that user", pid));
  if (const auto stat = read_stat(SystemRoot(), process); stat && !stat->ended()) return process;
  if (!status && pid > 0 && pid <= INT32_MAX && process_exists(static_cast<pid_t>(pid)))
    throw Error(Error::Kind::kSystem, fmt::format("process {} is hidden in /proc, as another user's may be", pid));
  throw Error(Error::Kind::kNotFound, status
                                          ? fmt::format("process {} has ended", pid)
                                          : fmt::format("there is no process {} on this host; it may have ended", pid));
}

StackSnapshot take_snapshot(pid_t pid, bool with_native) {
  SnapshotTaker taker(with_native ? find_libdw() : nullptr);
  const std::optional<std::string> obstacle = taker.add(pid);
  for (const pid_t descendant : scan_descendants(SystemRoot(), pid)) {
    if (descendant != pid && descendant != getpid()) taker.add(descendant);
  }
  StackSnapshot& snapshot = taker.snapshot;
  if (with_native && find_libdw() == nullptr && !snapshot.processes.empty())
    snapshot.notes.push_back(fmt::format("native frames need libdw; {}", kLibdwRemedy));
  if (!snapshot.processes.empty()) return std::move(snapshot);
  // A shell's or a launcher's children say more than it does.
  throw Error(Error::Kind::kSystem, snapshot.notes.empty() ? fmt::format("process {} {}", pid, obstacle.value_or(""))
                                                           : snapshot.notes.front());
}

// A recording's owner keeps its file open, and Yama does not hide that.
std::optional<std::string> recording_of(pid_t pid) {
  constexpr std::size_t kMostGenerations = 64;
  const SystemRoot root;
  std::vector<pid_t> line = ancestors_of(root, pid, kMostGenerations);
  line.insert(line.begin(), pid);
  for (const pid_t one : line) {
    for (const std::string& descriptor : list_folder(root.proc(one, "fd"))) {
      std::error_code error;
      const std::filesystem::path file = std::filesystem::read_symlink(root.proc(one, "fd/" + descriptor), error);
      if (file.native().ends_with(kDataSuffix) && file.filename().native().starts_with(role::kOwner))
        return file.parent_path();
    }
  }
  return std::nullopt;
}

}  // namespace laptime::inline collect::inline stacks
