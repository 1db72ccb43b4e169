#include <nanobind/stl/string.h>
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/vector.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "analysis/memory/memory_profile.h"
#include "base/error.h"
#include "base/text.h"
#include "bindings/modes.h"
#include "collect/memory/allocation_gate.h"
#include "collect/memory/memory_collector.h"
#include "collect/python/garbage_watch.h"
#include "collect/python/layer_ranges.h"
#include "collect/python/module_names.h"
#include "collect/python/object_hooks.h"
#include "collect/python/python_stacks.h"
#include "collect/python/python_tasks.h"
#include "collect/python/step_hooks.h"
#include "collect/sampler/jit_names.h"
#include "collect/sampler/pause_meter.h"
#include "collect/sampler/profile.h"
#include "collect/sampler/trace_budget.h"
#include "collect/sampler/typed_cell.h"
#include "collect/torch/torch_operators.h"
#include "io/live_trace.h"

namespace laptime::inline bindings {
namespace {

using nb::literals::operator""_a;

// Asks the main thread to call it. Never released.
PyObject* when_stopped = nullptr;

void tell_main_thread() {
  Py_AddPendingCall([](void* /*nothing*/) { return Owned<>(PyObject_CallNoArgs(when_stopped)) ? 0 : -1; }, nullptr);
}

// torch.compile would take the work for a part of the function that it interrupts. `set_hook` switches its hook.
void ask_main_thread(const nb::callable& work, nb::handle set_hook) {
  const auto call = [](void* request) {
    const auto pair = nb::steal<nb::tuple>(static_cast<PyObject*>(request));
    const auto swap_hook = [&](nb::handle hook) { return pair[1].is_none() ? nb::none() : pair[1](hook); };
    try {
      const nb::object hook = swap_hook(nb::none());
      const nb::object result = nb::steal(PyObject_CallNoArgs(pair[0].ptr()));
      const nb::error_scope keeps_error;
      swap_hook(hook);
      return result.is_valid() ? 0 : -1;
    } catch (const nb::python_error&) {
      return PyErr_Occurred() != nullptr ? -1 : 0;
    }
  };
  nb::tuple request = nb::make_tuple(work, set_hook);
  if (Py_AddPendingCall(call, request.ptr()) == 0) request.release();
}

// This process's part in a profile.
class ProfiledProcess {
 public:
  ProfiledProcess(const std::shared_ptr<SharedSegment>& segment, CodeFolders folders, std::vector<std::string> jit_maps,
                  bool is_forked, bool is_worker)
      : recording_(segment->recording()), reads_frames_(frames_are_as_expected()) {
    const auto at_end = [](bool was_asked) {
      torch::stop_recording_operators();
      if (!was_asked) tell_main_thread();
    };
    const std::shared_ptr<const CodeOrigins> origins(segment, &segment->page().modes.profile.origins);
    std::shared_ptr<PolledCollector> memory = memory_collector(origins, folders, is_worker);
    profile_ = std::make_unique<Profile>(ProfileSetup{segment->map_buffers(),
                                                      {segment, &segment->page().modes.profile},
                                                      python_stacks(names_, origins),
                                                      std::move(folders),
                                                      std::move(jit_maps),
                                                      is_forked,
                                                      is_worker,
                                                      at_end,
                                                      std::move(memory)});
    garbage_.emplace(profile_->file()->add_track());
    if (!reads_frames_) {
      profile_->file()->add_note("Python's frames can't be read here, so the profile has no lines and no layers",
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
    if (!profile_->options().counters.empty() && !counters_) open_counters();
    torch::record_operators(
        abi, profile_->file(),
        [names = names_, reads_frames = reads_frames_] { return reads_frames ? names->of_this_thread() : nullptr; },
        counters_);
  }

  std::int64_t operators() const { return profile_->file()->operators(); }

  // Pauses nest. All three are called with the GIL.
  void begin_pause() {
    if (pauses_++ == 0) pause_.emplace();
  }
  void add_file_to_pause(const std::string& path) {
    if (pause_) pause_->add_file(path);
  }
  void end_pause() {
    if (--pauses_ > 0 || !pause_) return;
    use([meter = *pause_](Profile& profile) mutable { add_pause(*profile.file(), meter.finish()); });
  }

  void stop_sampling() {
    garbage_.reset();
    use(&Profile::stop_sampling);
    objects_.reset();
  }

  nb::list finish() {
    garbage_.reset();
    std::vector<std::string> messages;
    use([&](Profile& profile) {
      messages = profile.finish();
      torch::stop_recording_operators();
    });
    objects_.reset();
    if (pid_ == getpid()) names_->close();
    counters_.reset();
    return to_list(messages, to_python_text);
  }

 private:
  std::shared_ptr<PolledCollector> memory_collector(std::shared_ptr<const CodeOrigins> origins,
                                                    const CodeFolders& folders, bool is_worker) {
    if (!reads_frames_ || environment("LAPTIME_ALLOCATIONS") == "0") return nullptr;
    const auto print = [names = names_](Address thread) { return print_own_stack(thread, *names); };
    return std::make_shared<MemoryCollector>(
        std::make_unique<AllocationSites>(python_stacks(names_, std::move(origins)), print, folders, is_worker),
        /*counts_arenas=*/!objects_.emplace().sees_objects());
  }

  void open_counters() {
    try {
      counters_ = std::make_shared<CounterSet>(profile_->options().counters, CounterOptions{.reach = Reach::kProcess});
      counters_->start();
    } catch (const Error& error) {
      profile_->file()->add_note("the operators have no counters", error.what());
    }
  }

  std::string recording_;
  std::shared_ptr<CounterSet> counters_;
  bool reads_frames_;
  pid_t pid_ = getpid();
  std::shared_ptr<ModuleNames> names_ = std::make_shared<ModuleNames>();
  std::optional<ObjectHooks> objects_;
  std::unique_ptr<Profile> profile_;
  std::optional<GarbageWatch> garbage_;
  std::optional<PauseMeter> pause_;
  int pauses_ = 0;
};

// The runs of one framework's profiler in a profile.
class LiveTrace {
 public:
  // `only_devices` is for PyTorch's, where our own callback has the operators.
  LiveTrace(ProfiledProcess& process, bool only_devices, std::int64_t most_growth)
      : process_(&process), only_devices_(only_devices), budget_(most_growth) {}

  void begin() {
    torch::keep_operators_times(true);
    budget_.begin(read());
    began_ = ClockPair::now();
    process_->use([time = began_.monotonic](Profile& profile) { add_trace_state(*profile.file(), time, true); });
    if (!first_began_) first_began_ = began_.monotonic;
  }
  void end() { ended_ = ClockPair::now(); }

  bool needs_drain() { return budget_.look(read()) != TraceBudget::Need::kNone; }
  bool is_overdue() { return budget_.look(read()) == TraceBudget::Need::kOverdue; }
  bool is_spent() const { return budget_.is_spent(); }
  std::int64_t kernels() const { return budget_.kernels(); }

  // Says whether the file has what a GPU's profiler gives. `is_whole` unless work may have been left in the queue.
  bool add(nb::handle file, bool is_whole) {
    const std::string path = from_python_path(file);
    std::int64_t events = 0;
    std::int64_t kernels = 0;
    bool has_devices = false;
    process_->use([&](Profile& profile) {
      FrameworkTrace trace = read_live_trace(path, began_, ended_);
      kernels = std::ssize(trace.log.work);
      events = std::ssize(trace.log.spans) + kernels;
      has_devices = has_seen_devices(trace.log);
      complete_until_ = is_whole ? ended_.monotonic : last_launch_with_work(trace.log).value_or(began_.monotonic);
      if (only_devices_) keep_launches_alone(trace.log);
      for (const std::string& warning : trace.warnings) profile.file()->add_note(warning, "profile a shorter stretch");
      profile.file()->add_log(trace.log);
      profile.file()->count_lost("unknown_events", trace.unknown_events);
    });
    budget_.spend(events, kernels);
    process_->add_file_to_pause(path);
    return has_devices;
  }

  // Says that the profile goes on without this profiler's events, or that it never had any.
  void mark_end(bool had_events) const {
    torch::keep_operators_times(false);
    const Nanos time = (had_events ? complete_until_ : first_began_).value_or(monotonic_now());
    process_->use([time](Profile& profile) { add_trace_state(*profile.file(), time, false); });
  }

 private:
  TraceBudget::Reading read() const {
    return {monotonic_now(), own_resident_bytes(), only_devices_ ? process_->operators() : 0};
  }

  ProfiledProcess* process_;
  bool only_devices_;
  TraceBudget budget_;
  ClockPair began_;
  ClockPair ended_;
  std::optional<Nanos> complete_until_;
  std::optional<Nanos> first_began_;
};

std::vector<std::string> to_paths(const nb::list& paths) {
  std::vector<std::string> converted;
  for (const nb::handle path : paths) converted.push_back(from_python_path(path));
  return converted;
}

void name_cell(const ProfiledProcess& self, const nb::str& file, const nb::str& cell, const nb::str& code) {
  self.use([texts = std::array{from_python_text(file), from_python_text(cell), from_python_text(code)}](
               Profile& profile) { profile.file()->add_source(texts[0], texts[1], as_typed(texts[2])); });
}

void note(const ProfiledProcess& self, const nb::str& detail, const nb::str& remedy) {
  self.use([texts = std::array{from_python_text(detail), from_python_text(remedy)}](Profile& profile) {
    profile.file()->add_note(texts[0], texts[1]);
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

// Each is an address, a size, and whether it is on a GPU.
void label_storages(const std::string& role, const std::vector<std::tuple<Address, std::int64_t, bool>>& storages) {
  const auto number = static_cast<TensorRole>(std::ranges::find(kRoleKeys, role) - kRoleKeys.begin());
  with_tracker([&](BlockTracker& tracker) {
    for (const auto& [address, bytes, on_gpu] : storages)
      tracker.label(address, bytes, on_gpu ? MemorySpace::kGpu : MemorySpace::kHost, number);
  });
}

void bind_process(nb::module_& module) {
  nb::class_<ProfiledProcess>(module, "ProfiledProcess")
      .def("__init__",
           [](ProfiledProcess* self, nb::handle recording, const nb::list& libraries, nb::handle package,
              const nb::list& jit_maps, bool is_forked, bool is_worker, nb::handle stopped) {
             const auto segment = segment_of(recording);
             if (!segment) throw Error(Error::Kind::kSystem, "the recording has ended; begin a new one");
             when_stopped = stopped.inc_ref().ptr();
             new (self) ProfiledProcess(segment, {to_paths(libraries), {from_python_path(package)}}, to_paths(jit_maps),
                                        is_forked, is_worker);
           })
      .def_prop_ro("recording", [](const ProfiledProcess& self) { return to_python_path(self.recording()); })
      .def_prop_ro("is_sampling", &ProfiledProcess::is_sampling)
      .def("name_cell", name_cell)
      .def("note", note)
      .def("record_operators", &ProfiledProcess::record_operators)
      .def("begin_pause", &ProfiledProcess::begin_pause)
      .def("end_pause", &ProfiledProcess::end_pause)
      .def("hold_timer", for_threads<&Profile::hold_timer>, "all_threads"_a)
      .def("release_timer", for_threads<&Profile::release_timer>, "all_threads"_a)
      .def("flush", [](const ProfiledProcess& self) { self.use(&Profile::flush); })
      .def("stop_sampling", &ProfiledProcess::stop_sampling)
      .def("finish", &ProfiledProcess::finish);
}

void bind_live_trace(nb::module_& module) {
  nb::class_<LiveTrace>(module, "LiveTrace")
      .def(nb::init<ProfiledProcess&, bool, std::int64_t>(), nb::keep_alive<1, 2>())
      .def("begin", &LiveTrace::begin)
      .def("end", &LiveTrace::end)
      .def("needs_drain", &LiveTrace::needs_drain)
      .def("is_overdue", &LiveTrace::is_overdue)
      .def_prop_ro("is_spent", &LiveTrace::is_spent)
      .def_prop_ro("kernels", &LiveTrace::kernels)
      .def("add", &LiveTrace::add, "file"_a, "is_whole"_a)
      .def("mark_end", &LiveTrace::mark_end, "had_events"_a);
  module.def("ask_main_thread", ask_main_thread, "work"_a, "set_hook"_a.none());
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
  module.def("label_storages", label_storages);
  module.def("forget_models", forget_models);
  module.def("is_in_operator", torch::is_in_operator);
  module.def("leave_torch_profiler", [](nb::handle library) { torch::leave_profiler(from_python_path(library)); });
  module.def("stop_marking_layers", stop_marking_layers);
}

}  // namespace

void bind_profiling(nb::module_& module) {
  bind_process(module);
  bind_live_trace(module);
  bind_torch(module);
  module.def("collect_jit_names", collect_jit_names);
  module.def("learn_task_layout", learn_tasks);
}

}  // namespace laptime::inline bindings
