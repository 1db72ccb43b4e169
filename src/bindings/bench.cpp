// Settings, points and results cross as JSON text.
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include "base/error.h"
#include "base/launcher.h"
#include "bench/host_load.h"
#include "bench/kernels.h"
#include "bench/machine.h"
#include "bench/trial.h"
#include "bindings/convert.h"
#include "formats/bench_file.h"
#include "formats/sweep_file.h"
#include "views/bench_view.h"
#include "views/comparison_view.h"

namespace laptime {
namespace {

using nb::literals::operator""_a;

Json parse(const std::string& text) { return Json::parse(text); }
SystemRoot root() { return SystemRoot::from_environment(); }
std::vector<bench::Cpu> own_cpus() { return bench::usable_cpus(root(), bench::allowed_cpus()); }

void open_sweep(SweepFile* self, nb::handle path, const std::string& kind, const std::string& more_system,
                const std::string& options, bool again) {
  Json system = bench::describe_system(root(), own_cpus());
  system.update(parse(more_system), /*merge_objects=*/true);
  new (self) SweepFile(path_if_any(path), bench::new_result(kind, std::move(system), parse(options)), again);
}

void bind_sweep(nb::module_& module) {
  nb::class_<SweepFile>(module, "SweepFile")
      .def("__init__", open_sweep, "path"_a.none(), "kind"_a, "system"_a, "options"_a, "again"_a)
      .def("path", [](const SweepFile& self) { return to_python_path(self.path()); })
      .def("is_due", [](const SweepFile& self, const std::string& setting) { return self.is_due(parse(setting)); })
      .def("add",
           [](SweepFile& self, const std::string& setting, const std::string& measured) {
             return to_python_text(describe_outcome(self.add(parse(setting), parse(measured))));
           })
      .def("save", &SweepFile::save)
      .def("finish", &SweepFile::finish)
      .def("keep_as_ceilings", [](const SweepFile& self) { keep_ceilings(self.result()); })
      .def("json", [](const SweepFile& self) { return to_python_text(dump(self.result())); })
      .def("sections", [](const SweepFile& self) { return to_sections(bench_sections(self.result())); });
  module.def("describe_setting",
             [](const std::string& setting) { return to_python_text(bench::describe_setting(parse(setting))); });
}

std::string timing_json(const bench::Trial& trial) {
  const bench::Timing timing = trial.timing();
  return dump({{"time_s", timing.seconds},
               {"time_low_s", timing.low},
               {"time_high_s", timing.high},
               {"first_s", timing.first_s},
               {"steps", timing.steps},
               {"warm_up_steps", timing.warm_up_steps},
               {"settled", timing.settled},
               {"energy_j", or_null(timing.joules)}});
}

void bind_measuring(nb::module_& module) {
  nb::class_<bench::Machine>(module, "Machine")
      .def("__init__", [](bench::Machine* self) { new (self) bench::Machine(root(), own_cpus()); })
      .def("plan", [](const bench::Machine& self) { return dump(self.plan()); })
      .def("measure", [](const bench::Machine& self, const std::string& setting, double seconds) {
        return without_gil([&] { return dump(self.measure(parse(setting), seconds)); });
      });
  nb::class_<bench::Trial>(module, "Trial")
      .def(nb::init<double>())
      .def("next_round", &bench::Trial::next_round)
      .def("add_round", &bench::Trial::add_round, "steps"_a, "seconds"_a, "joules"_a.none())
      .def("timing", timing_json);
  nb::class_<bench::LoadWatch>(module, "LoadWatch")
      .def("__init__",
           [](bench::LoadWatch* self, std::vector<int> cpus) { new (self) bench::LoadWatch(root(), std::move(cpus)); })
      .def("foreign_share", &bench::LoadWatch::foreign_share);
  module.def("usable_cores", [] {
    std::vector<bench::Cpu> cpus = own_cpus();
    cpus.resize(bench::count_cores(cpus));
    std::vector<int> numbers;
    std::ranges::transform(cpus, std::back_inserter(numbers), &bench::Cpu::number);
    return numbers;
  });
  module.def("cpu_has_precision", [](const std::string& type) {
    return std::ranges::any_of(bench::flop_kernels(),
                               [&](const bench::FlopKernel& kernel) { return kernel.type == type; });
  });
  module.def("memory_room", [] { return bench::memory_room(root()); });
  module.def("out_of_memory_kills", [] { return bench::out_of_memory_kills(root()); });
  module.def("own_rank", []() -> nb::object {
    const std::optional<Membership> own = own_membership();
    return own && own->size > 1 ? nb::object(nb::make_tuple(own->rank, own->size)) : nb::none();
  });
}

// A price without a label is that of the next result of models.
std::map<std::string, double> prices_of(const nb::list& given, const std::vector<std::string>& paths,
                                        const std::vector<bench::Named>& results) {
  std::map<std::string, double> prices;
  for (const nb::handle entry : given) {
    const std::string name = from_python_path(entry[0]);
    const auto priced = std::ranges::find_if(results, [&](const bench::Named& named) {
      if (name.empty()) return bench::text_at(named.result, "kind") == bench::kModels && !prices.contains(named.label);
      return name == named.label || name == paths[static_cast<std::size_t>(&named - results.data())];
    });
    if (priced == results.end()) {
      throw invalid(name.empty() ? "there are more prices than results of `bench models`"
                                 : "--price names " + name + ", which is none of the files; give it as FILE=PER_HOUR");
    }
    prices[priced->label] = nb::cast<double>(entry[1]);
  }
  return prices;
}

nb::tuple compare_files(const nb::list& files, const nb::list& prices, std::optional<double> threshold,
                        std::vector<std::int64_t> ranks) {
  const std::vector<std::string> paths = paths_of(files);
  const std::vector<bench::Named> results = read_results(paths);
  const bench::Comparison comparison =
      bench::compare(results, {prices_of(prices, paths, results), threshold, std::move(ranks)});
  return nb::make_tuple(to_python_text(dump(comparison_json(comparison))), to_sections(comparison_sections(comparison)),
                        to_texts(comparison.warnings), to_texts(comparison.regressions));
}

}  // namespace

void bind_bench(nb::module_& module) {
  bind_sweep(module);
  bind_measuring(module);
  module.def("compare_results", compare_files, "files"_a, "prices"_a, "threshold"_a.none(), "ranks"_a);
  module.def("is_nccl_log", [](nb::handle path) { return is_nccl_log(from_python_path(path)); });
  module.def(
      "import_nccl_logs",
      [](const nb::list& logs, nb::handle path) {
        return to_python_path(import_nccl_logs(paths_of(logs), path_if_any(path)));
      },
      "logs"_a, "path"_a.none());
}

}  // namespace laptime
