#include "report/variables_view.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <array>

#include "analysis/variables/variable_sizes.h"
#include "base/json.h"
#include "base/text.h"
#include "base/units.h"

namespace laptime::inline report {
namespace {

constexpr std::size_t kMostVariableRows = 20;
constexpr const char* kFreeOutputs = "%laptime variables --free out";
constexpr const char* kFreeTraceback = "%laptime variables --free traceback";

std::string held_text(std::int64_t bytes) { return format_bytes(static_cast<double>(bytes)); }

// Such as "2 GiB of memory and 1 GiB on cuda:0".
std::string held_text(const DeviceBytes& held) {
  std::vector<std::string> parts;
  if (held.host().resident >= held.on_gpus() / 100) parts.push_back(held_text(held.host().resident));
  for (const auto& [device, bytes] : held.devices) {
    if (device != kHostDevice) parts.push_back(fmt::format("{} on {}", held_text(bytes.resident), printable(device)));
  }
  if (parts.size() > 1 && held.host().resident >= held.on_gpus() / 100) parts.front() += " of memory";
  return fmt::format("{}", fmt::join(parts, " and "));
}

Cell held_cell(std::int64_t bytes) { return bytes > 0 ? Cell(bytes) : Cell::absent(); }

std::string sharers_text(const VariableSize& size) {
  const std::int64_t noticeable = (size.held.host().all() + size.held.on_gpus()) / 20;
  std::vector<std::string> names;
  for (const auto& [other, bytes] : size.shared) {
    if (bytes >= noticeable) names.push_back(clipped(other->name, 18));
  }
  if (names.size() > 2) return fmt::format("{}, {}, …", names[0], names[1]);
  return fmt::format("{}", fmt::join(names, ", "));
}

void erase_empty_columns(Table& table) {
  std::erase_if(table.columns, [](const TableColumn& column) {
    for (std::size_t row = 0; row < column.size(); ++row) {
      if (column.mark(row) != Mark::kAbsent) return false;
    }
    return true;
  });
}

void add_variable_rows(const VariableSizes& sizes, Section& section) {
  section.table = {"name",
                   "type",
                   "cell",
                   {"memory", Unit::kBytes},
                   {"alone", Unit::kBytes},
                   {"on GPUs", Unit::kBytes},
                   {"alone there", Unit::kBytes},
                   {"not resident", Unit::kBytes},
                   "shares with"};
  std::size_t left_out = 0;
  for (const VariableSize& size : sizes.variables) {
    const Holder& holder = *size.holder;
    const HeldBytes host = size.held.host();
    const std::int64_t on_gpus = size.held.on_gpus();
    // An output that is only a second name shows in its variable's row.
    if (holder.kind != Holder::Kind::kVariable && size.alone.resident() < kMebibyte &&
        std::ranges::any_of(size.shared,
                            [](const auto& entry) { return entry.first->kind == Holder::Kind::kVariable; }))
      continue;
    if (section.table.rows() == kMostVariableRows || host.all() + on_gpus < sizes.total.resident() / 2000) {
      left_out += holder.kind == Holder::Kind::kVariable ? 1 : 0;
      continue;
    }
    const std::string sharers = sharers_text(size);
    const std::int64_t absent = host.mapped + host.untouched;
    section.table.add_row(
        {clipped(holder.name, 40), std::string(trim(clipped(holder.type, 24) + " " + clipped(holder.shape, 30))),
         holder.cell ? Cell(fmt::format("In[{}]", *holder.cell)) : Cell(), host.resident, size.alone.host().resident,
         held_cell(on_gpus), on_gpus > 0 ? Cell(size.alone.on_gpus()) : Cell::absent(),
         held_cell(absent > host.resident / 20 ? absent : 0), sharers.empty() ? Cell::absent() : Cell(sharers)});
  }
  erase_empty_columns(section.table);
  if (section.table.rows() > 0)
    section.footnote("A name holds alone what no other reaches, so `del` would free that much.");
  if (section.table.find("not resident") != nullptr)
    section.footnote("Files that are mapped, and pages that were never written, are not resident.");
  if (left_out > 0)
    section.footnote(
        fmt::format("--json also has {}.", count_of(static_cast<std::int64_t>(left_out), "smaller variable")));
}

void add_variable_findings(const VariableSizes& sizes, Section& section) {
  const std::int64_t noticeable = std::max(kMebibyte, sizes.total.resident() / 100);
  const auto add = [&](std::string title, std::string text) {
    section.notes.push_back({Note::Kind::kFinding, std::move(text), std::move(title)});
  };
  if (sizes.only_traceback.resident() >= noticeable) {
    add(fmt::format("The last traceback alone holds {}", held_text(sizes.only_traceback)),
        fmt::format("It keeps the local variables of the calls that failed. `{}` frees them.", kFreeTraceback));
  }
  if (sizes.only_outputs.resident() >= noticeable) {
    add(fmt::format("Old outputs alone hold {}", held_text(sizes.only_outputs)),
        fmt::format("IPython keeps the value of each cell in `Out`, `_` and `_N`. `{}` frees them.", kFreeOutputs));
  } else if (sizes.outputs_and_variables.resident() >= noticeable) {
    section.footnote(fmt::format("`Out` also holds {} of these variables, which `del` frees only after `{}`.",
                                 held_text(sizes.outputs_and_variables), kFreeOutputs));
  }
  int views = 0;
  for (const VariableSize& size : sizes.variables) {
    if (size.holder->kind != Holder::Kind::kVariable || size.pinned_bytes < noticeable || ++views > 3) continue;
    add(fmt::format("{} shows {} and keeps {} alive", clipped(size.holder->name, 40),
                    held_text(size.holder->viewed_bytes), held_text(size.pinned_bytes)),
        "A view holds all of the array that it was cut from. Keep a copy of it instead, from `copy()` or `clone()`.");
  }
}

Section held_by_library(const VariableSizes& sizes) {
  Section section{
      .table = {
          "library", "device", {"memory", Unit::kBytes}, {"mapped files", Unit::kBytes}, {"untouched", Unit::kBytes}}};
  const bool has_gpus = sizes.total.on_gpus() > 0;
  for (const auto& [group, device, bytes] : sizes.libraries) {
    if (bytes.all() < sizes.total.resident() / 2000) continue;
    section.table.add_row({std::string(trim(group->library + " " + group->part)),
                           has_gpus ? Cell(printable(device)) : Cell::absent(), bytes.resident, held_cell(bytes.mapped),
                           held_cell(bytes.untouched > bytes.resident / 100 ? bytes.untouched : 0)});
  }
  erase_empty_columns(section.table);
  return section;
}

Json held_json(const DeviceBytes& held) {
  Json devices = Json::object();
  for (const auto& [device, bytes] : held.devices) devices[device] = bytes.resident;
  return {{"bytes", held.host().resident},
          {"gpu_bytes", held.on_gpus()},
          {"mapped_bytes", held.host().mapped},
          {"untouched_bytes", held.host().untouched},
          {"devices", devices}};
}

Json variable_json(const VariableSize& size) {
  const Holder& holder = *size.holder;
  constexpr std::array kKinds{"variable", "output", "traceback"};
  Json row{{"name", holder.name},
           {"kind", kKinds.at(static_cast<std::size_t>(holder.kind))},
           {"type", holder.type},
           {"shape", text_or_null(holder.shape)},
           {"cell", or_null(holder.cell)}};
  row.update(held_json(size.held));
  row["alone_bytes"] = size.alone.host().resident;
  row["gpu_alone_bytes"] = size.alone.on_gpus();
  row["pinned_bytes"] = size.pinned_bytes;
  Json& shares = row["shares"] = Json::array();
  for (const auto& [other, bytes] : size.shared) shares.push_back({{"name", other->name}, {"bytes", bytes}});
  return row;
}

}  // namespace

std::string variables_json(const Census& census, std::optional<std::int64_t> process_bytes) {
  const VariableSizes sizes = size_variables(census);
  Json variables = Json::array();
  for (const VariableSize& size : sizes.variables) variables.push_back(variable_json(size));
  Json libraries = Json::array();
  for (const auto& [group, device, bytes] : sizes.libraries) {
    libraries.push_back({{"library", group->library},
                         {"part", text_or_null(group->part)},
                         {"device", device},
                         {"bytes", bytes.resident},
                         {"mapped_bytes", bytes.mapped},
                         {"untouched_bytes", bytes.untouched}});
  }
  const auto with_command = [](const DeviceBytes& held, const char* command) {
    Json json = held_json(held);
    json["command"] = command;
    return json;
  };
  return dump({{"total", held_json(sizes.total)},
               {"process_bytes", or_null(process_bytes)},
               {"objects", census.objects},
               {"unread_objects", census.unread_objects},
               {"variables", variables},
               {"libraries", libraries},
               {"outputs", with_command(sizes.only_outputs, kFreeOutputs)},
               {"traceback", with_command(sizes.only_traceback, kFreeTraceback)}});
}

Document variables_sections(const Census& census, std::optional<std::int64_t> process_bytes) {
  const VariableSizes sizes = size_variables(census);
  if (sizes.variables.empty()) return {{.heading = {"The notebook has no variables."}}};
  Section answer{.heading = {fmt::format("The notebook holds {}.", held_text(sizes.total))}};
  const auto largest = std::ranges::find(sizes.variables, Holder::Kind::kVariable,
                                         [](const VariableSize& size) { return size.holder->kind; });
  if (largest != sizes.variables.end()) {
    answer.heading.front() += fmt::format(" The largest variable is {}, with {}.", clipped(largest->holder->name, 40),
                                          held_text(largest->held));
  }
  Section names;
  add_variable_rows(sizes, names);
  add_variable_findings(sizes, answer);
  Section libraries = held_by_library(sizes);
  if (process_bytes > sizes.total.host().resident) {
    libraries.footnote(fmt::format(
        "The kernel has {} more: modules, memory that an allocator has kept, and native objects that can't be asked.",
        held_text(process_bytes.value_or(0) - sizes.total.host().resident)));
  }
  if (census.unread_objects > 0)
    libraries.footnote(fmt::format("The buffers of {} could not be read.", count_of(census.unread_objects, "object")));
  return {std::move(answer), std::move(names), std::move(libraries)};
}

}  // namespace laptime::inline report
