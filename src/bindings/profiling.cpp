#include <fmt/format.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "bindings/bindings.h"
#include "importers/live_trace.h"
#include "interpreter/layer_ranges.h"
#include "interpreter/module_names.h"
#include "interpreter/python_stacks.h"
#include "interpreter/python_tasks.h"
#include "laps/recorder.h"
#include "profiler/jit_names.h"
#include "profiler/profile.h"
#include "profiler/torch_operators.h"
#include "tracer/options.h"

namespace laptime {
namespace {

using nb::literals::operator""_a;

// Asks the main thread to call it. Never released.
PyObject* when_stopped = nullptr;

void tell_main_thread() {
  Py_AddPendingCall([](void* /*nothing*/) { return Owned<>(PyObject_CallNoArgs(when_stopped)) ? 0 : -1; }, nullptr);
}

// This process's part in a profile.
class ProfiledProcess {
 public:
  ProfiledProcess(const std::shared_ptr<Channel>& channel, CodeFolders folders, std::vector<std::string> jit_maps,
                  bool is_forked)
      : recording_(channel->recording()),
        counter_names_(channel->page().profiling.counters.data()),
        reads_frames_(frames_are_as_expected()) {
    const auto at_end = [](bool was_asked) {
      torch::stop_recording_operators();
      if (!was_asked) tell_main_thread();
    };
    profile_ =
        std::make_unique<Profile>(ProfileOptions{recording_,
                                                 {channel, &channel->page().profiling},
                                                 python_stacks(names_, {channel, &channel->page().profiling.origins}),
                                                 std::move(folders),
                                                 std::move(jit_maps),
                                                 is_forked,
                                                 at_end});
    if (!reads_frames_) {
      profile_->add_note("Python's frames can't be read here, so the profile has no lines and no layers",
                         "allow process_vm_readv, and build laptime anew for this Python");
    }
  }
  ProfiledProcess(const ProfiledProcess&) = delete;
  ProfiledProcess& operator=(const ProfiledProcess&) = delete;
  ~ProfiledProcess() {
    if (pid_ != getpid()) std::ignore = profile_.release();
  }

  const std::string& recording() const { return recording_; }
  bool is_sampling() const { return pid_ == getpid() && profile_->is_sampling(); }

  // Without the GIL. A forked child has its parent's profile but not its thread, and does nothing.
  void use(const std::function<void(Profile&)>& work) const {
    if (pid_ == getpid()) without_gil([&] { work(*profile_); });
  }

  void record_operators(const torch::Abi& abi, nb::handle module_call) {
    if (!is_sampling()) return;
    names_->set_call(module_call.inc_ref().ptr());
    if (!counter_names_.empty() && !counters_) open_counters();
    torch::record_operators(
        abi, profile_->sink(),
        [names = names_, reads_frames = reads_frames_] { return reads_frames ? names->of_this_thread() : nullptr; },
        counters_);
  }

  nb::list finish() {
    std::vector<std::string> messages;
    use([&](Profile& profile) {
      messages = profile.finish();
      torch::stop_recording_operators();
    });
    if (pid_ == getpid()) names_->close();
    counters_.reset();
    return to_list(messages, to_python_text);
  }

 private:
  void open_counters() {
    try {
      counters_ = std::make_shared<CounterSet>(counter_names_, CounterOptions{.reach = Reach::kProcess});
      counters_->start();
    } catch (const Error& error) {
      profile_->add_note("the operators have no counters", error.what());
    }
  }

  std::string recording_;
  std::string counter_names_;
  std::shared_ptr<CounterSet> counters_;
  bool reads_frames_;
  pid_t pid_ = getpid();
  std::shared_ptr<ModuleNames> names_ = std::make_shared<ModuleNames>();
  std::unique_ptr<Profile> profile_;
};

std::shared_ptr<Channel> channel_of(nb::handle path) {
  for (const auto& channel : Recorder::instance().channels()) {
    if (channel->recording() == from_python_path(path)) return channel;
  }
  throw Error(Error::Kind::kSystem, "this process takes no part in that recording; run `laptime doctor`");
}

// False if the recording has a profile already.
bool begin_profile(nb::handle path, std::int64_t rate, const nb::str& counters) {
  const auto channel = channel_of(path);
  ProfileBoard& board = channel->page().profiling;
  if (board.current != 0) return false;
  board.begin(rate, trace_limit_bytes(), from_python_text(counters), getpid());
  return true;
}

// Throws unless a profile can begin with it.
std::int64_t profile_rate(std::optional<double> rate) {
  trace_limit_bytes();
  if (!rate) return kDefaultSampleRate;
  if (*rate >= kLowestSampleRate && *rate <= kHighestSampleRate) return std::llround(*rate);
  throw invalid(fmt::format("the profile's rate is {}, but must be from {} to {} samples a second", *rate,
                            kLowestSampleRate, kHighestSampleRate));
}

nb::object profiled_recording() {
  nb::object newest = nb::none();
  for (const auto& channel : Recorder::instance().channels()) {
    if (channel->page().profiling.current != 0) newest = to_python_path(channel->recording());
  }
  return newest;
}

std::vector<std::string> to_paths(const nb::list& paths) {
  std::vector<std::string> converted;
  for (const nb::handle path : paths) converted.push_back(from_python_path(path));
  return converted;
}

void add_trace(const ProfiledProcess& self, nb::handle file, bool only_devices) {
  self.use([&, path = from_python_path(file)](Profile& profile) {
    FrameworkTrace trace = read_live_trace(path, only_devices);
    profile.add_log(std::move(trace.log), trace.unknown_events);
  });
}

void name_cell(const ProfiledProcess& self, const nb::str& file, const nb::str& cell, const nb::str& code) {
  self.use([texts = std::array{from_python_text(file), from_python_text(cell), from_python_text(code)}](
               Profile& profile) { profile.add_source(texts[0], texts[1], texts[2]); });
}

void note(const ProfiledProcess& self, const nb::str& detail, const nb::str& remedy) {
  self.use([texts = std::array{from_python_text(detail), from_python_text(remedy)}](Profile& profile) {
    profile.add_note(texts[0], texts[1]);
  });
}

template <void (Profile::*Method)(pid_t)>
void for_threads(const ProfiledProcess& self, bool all) {
  self.use([all](Profile& profile) { (profile.*Method)(all ? 0 : static_cast<pid_t>(syscall(SYS_gettid))); });
}

bool learn_tasks(nb::handle task, nb::handle loop, nb::handle coroutine, nb::handle future, nb::handle gather_type,
                 const nb::set& registry) {
  return learn_task_layout({task.ptr(), loop.ptr(), coroutine.ptr(), future.ptr(), gather_type.ptr(), registry.ptr()});
}

void bind_process(nb::module_& module) {
  nb::class_<ProfiledProcess>(module, "ProfiledProcess")
      .def("__init__",
           [](ProfiledProcess* self, nb::handle recording, const nb::list& libraries, nb::handle package,
              const nb::list& jit_maps, bool is_forked, bool is_worker, nb::handle stopped) {
             when_stopped = stopped.inc_ref().ptr();
             new (self)
                 ProfiledProcess(channel_of(recording), {to_paths(libraries), from_python_path(package), is_worker},
                                 to_paths(jit_maps), is_forked);
           })
      .def_prop_ro("recording", [](const ProfiledProcess& self) { return to_python_path(self.recording()); })
      .def_prop_ro("is_sampling", &ProfiledProcess::is_sampling)
      .def("name_cell", name_cell)
      .def("note", note)
      .def("record_operators", &ProfiledProcess::record_operators)
      .def("add_trace", add_trace, "file"_a, "only_devices"_a)
      .def("hold_alarm", for_threads<&Profile::hold_alarm>, "all_threads"_a)
      .def("release_alarm", for_threads<&Profile::release_alarm>, "all_threads"_a)
      .def("flush", [](const ProfiledProcess& self) { self.use(&Profile::flush); })
      .def("stop_sampling", [](const ProfiledProcess& self) { self.use(&Profile::stop_sampling); })
      .def("finish", &ProfiledProcess::finish);
}

void bind_torch(nb::module_& module) {
  // Never destroyed, since an operator may still be under way.
  nb::class_<torch::Abi>(module, "TorchAbi")
      .def_static(
          "load", [](nb::handle library) { return new torch::Abi(from_python_path(library)); },
          nb::rv_policy::reference)
      .def("learn",
           [](torch::Abi& self, Address tensor, std::vector<std::int64_t> sizes, std::vector<std::int64_t> dimensions,
              std::int64_t sequence, const nb::callable& run) {
             return torch::learn_from(self, {tensor, std::move(sizes), std::move(dimensions), sequence},
                                      [&] { run(); });
           })
      .def("mark_layers", [](const torch::Abi& self, nb::handle module_call, nb::handle begin, nb::handle end) {
        if (frames_are_as_expected()) mark_layers(self, module_call.ptr(), begin.ptr(), end.ptr());
      });
  module.def("stop_marking_layers", stop_marking_layers);
}

}  // namespace

void bind_profiling(nb::module_& module) {
  bind_process(module);
  bind_torch(module);
  module.def("profile_rate", profile_rate, "rate"_a.none());
  module.def("begin_profile", begin_profile);
  module.def("end_profile",
             [](nb::handle path) { without_gil([channel = channel_of(path)] { channel->page().profiling.end(); }); });
  module.def("collect_jit_names", collect_jit_names);
  module.def("learn_task_layout", learn_tasks);
  module.def("profiled_recording", profiled_recording);
}

}  // namespace laptime
