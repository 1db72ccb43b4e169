#include <fmt/format.h>
#include <nanobind/nanobind.h>

#include "analysis/open_recording.h"
#include "analysis/stacks/hang.h"
#include "base/error.h"
#include "base/proc_stat.h"
#include "base/text.h"
#include "bindings/bindings.h"
#include "bindings/convert.h"
#include "collect/stacks/take_snapshot.h"
#include "report/findings_view.h"
#include "report/stacks_view.h"
#include "report/top_view.h"

namespace laptime::inline bindings {
namespace {

nb::tuple json_and_document(const StackSnapshot& snapshot, const Document& document) {
  return nb::make_tuple(to_python_text(stacks_json(snapshot)), to_document(document));
}

// That process and its descendants.
void keep_family(StackSnapshot& snapshot, const std::vector<pid_t>& family) {
  const std::string host = ProcessIdentity::of_this_process().host;
  std::erase_if(snapshot.processes, [&](const SnapshotProcess& process) {
    return process.host != host || std::ranges::count(family, process.pid) == 0;
  });
}

nb::tuple stacks_of_process(std::int64_t id, bool with_native) {
  const pid_t pid = checked_process(id);
  try {
    const StackSnapshot snapshot = without_gil([&] { return take_snapshot(pid, with_native); });
    return json_and_document(snapshot, stacks_sections(snapshot));
  } catch (const Error&) {
    // Its monitor may read what this process may not.
    const std::optional<std::string> path = recording_of(pid);
    if (!path) throw;
    const Recording recording(*path);
    const Summary summary = summarize(recording, LapSelection::kOutline);
    LastStacks stacks = last_stacks(recording, summary);
    std::vector<pid_t> family = scan_descendants(SystemRoot(), pid);
    family.push_back(pid);
    keep_family(stacks.snapshot, family);
    if (std::ranges::all_of(stacks.snapshot.processes, &std::string::empty, &SnapshotProcess::python)) throw;
    if (with_native)
      stacks.snapshot.notes.emplace_back("there are no native frames, since only the monitor may read this process");
    return json_and_document(stacks.snapshot, stacks_sections(stacks, summary));
  }
}

nb::tuple stacks_of_recording(const OpenRecording& opened, bool with_native) {
  LastStacks stacks = without_gil([&] { return last_stacks(opened.recording, opened.summary); });
  if (stacks.snapshot.processes.empty() && !opened.summary.header.live) {
    const std::vector<std::string>& notes = stacks.snapshot.notes;
    throw invalid(fmt::format("{} holds no stacks: {}", opened.recording.path(),
                              notes.empty() ? "the monitor saw no Python code run" : notes.front()));
  }
  if (with_native)
    stacks.snapshot.notes.emplace_back("these stacks have no native frames; give a running process's id for those");
  return json_and_document(stacks.snapshot, stacks_sections(stacks, opened.summary));
}

// One that still lasts.
nb::object hang_warning(const OpenRecording& opened) {
  const std::vector<Hang> hangs = without_gil([&] { return find_hangs(opened.recording, opened.summary); });
  if (hangs.empty() || !hangs.front().lasts) return nb::none();
  MimeBundle warning;
  add_finding(hangs.front().finding, warning);
  warning.text = "laptime: " + std::string(trim(warning.text));
  return to_bundle(warning);
}

}  // namespace

void bind_stacks(nb::module_& module) {
  module.def("check_process", checked_process);
  module.def("check_stacks", [](pid_t pid) { take_snapshot(pid); });
  module.def("stacks_of_process", stacks_of_process);
  module.def("stacks_of_recording", stacks_of_recording);
  module.def("hang_warning", hang_warning);
  module.def("top", [](const OpenRecording& opened) {
    const TopView view = without_gil([&] { return top_view(opened); });
    return nb::make_tuple(to_python_text(view.json), to_document(view.document), opened.summary.header.live);
  });
}

}  // namespace laptime::inline bindings
