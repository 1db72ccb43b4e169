#include "report/out_of_memory_view.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>

#include "base/text.h"
#include "base/units.h"

namespace laptime::inline report {
namespace {

std::string batch_verdict(const FailedStep& step, const BatchFit& fit) {
  if (fit.largest == 0) return "Not even one sample fits.";
  if (!fit.largest || !fit.batch) return fmt::format("The largest batch can't be estimated: {}.", step.why_unknown);
  if (fit.largest == fit.batch)
    return fmt::format("The batch of {} should fit once the tracebacks are freed.", format_count(*fit.batch));
  return fmt::format("A batch of {} is too large; the largest that fits is ~{}.", format_count(*fit.batch),
                     format_count(*fit.largest));
}

// With their classes, since a Sequential's layers have only numbers.
NamedBytes titled_blocks(NamedBytes blocks, const ModelShape& model) {
  for (auto& [name, bytes] : blocks) {
    const auto module = std::ranges::find(model.modules, name, &ModuleFacts::name);
    if (module != model.modules.end())
      name += fmt::format(" ({})", module->classes.substr(0, module->classes.find(' ')));
  }
  return blocks;
}

std::string how_to_free_step(const MemorySplit& split) {
  std::vector<std::string> results;
  std::vector<std::string> others;
  for (const Holder* holder : split.step_variables) {
    const bool is_result = holder->type == "Tensor" || holds_any(holder->type, {"Output"});
    (is_result ? results : others).push_back(printable(holder->name));
  }
  return fmt::format("Its tensors are still alive. Run {}`%laptime variables --free traceback`.{}",
                     results.empty() ? "" : fmt::format("`del {}` and ", fmt::join(results, ", ")),
                     others.empty() ? "" : fmt::format(" Some are also held by {}.", fmt::join(others, ", ")));
}

Table memory_split_table(const MemorySplit& split, const BatchFit& fit, const ModelShape& model) {
  Table table{"part", {"memory", Unit::kBytes}, {"share", Unit::kShare}, {"still to come", Unit::kBytes}};
  const double total =
      split.parameters + split.gradients + split.optimizer + split.activations + split.kv_cache + split.other;
  const auto add = [&](const std::string& name, double bytes, double coming = 0) {
    table.add_row({name, bytes, total > 0 ? bytes / total : 0, coming > 0 ? Cell::estimate(coming) : Cell::absent()});
  };
  const auto add_largest = [&](const NamedBytes& parts, std::size_t most, const char* rest_name) {
    double rest = 0;
    for (std::size_t index = 0; index < parts.size(); ++index) {
      if (index < most && parts[index].second >= total / 1000)
        add("  " + clipped(parts[index].first, 60), parts[index].second);
      else
        rest += parts[index].second;
    }
    if (rest >= total / 1000 && rest > 0) add(rest_name, rest);
  };
  add("parameters", split.parameters);
  add("gradients", split.gradients, fit.coming_gradients);
  add("optimizer state", split.optimizer, fit.coming_optimizer);
  add("activations", split.activations,
      fit.sample_bytes.value_or(0) * static_cast<double>(fit.batch.value_or(0)) - split.activations - split.step_cache);
  add_largest(titled_blocks(split.blocks, model), 8, "  other layers");
  add("KV cache", split.kv_cache);
  add("other", split.other);
  if (split.older_traceback >= total / 1000) add("  an older traceback", split.older_traceback);
  add_largest(split.variables, 3, "  other variables");
  table.add_row({"in use", total});
  return table;
}

}  // namespace

Document out_of_memory_sections(const Census& census, const FailedStep& step, const DeviceRoom& room,
                                const AllocationFailure& failure) {
  const MemorySplit split = split_memory(census, room);
  const BatchFit fit = fit_batch(step, split, room, failure);
  const std::string place = failure.on_gpu ? "on " + printable(room.device) : "on the CPU";
  Section section{.heading = {fmt::format("Out of memory {}. {}", place, batch_verdict(step, fit))},
                  .table = memory_split_table(split, fit, step.model),
                  .ends_with_total = true};
  section.heading.push_back(fmt::format(
      "{} of {} were in use{}.", format_bytes(room.used_bytes), format_bytes(room.capacity_bytes),
      failure.requested_bytes ? fmt::format(" when {} more were asked for", format_bytes(failure.requested_bytes))
                              : ""));
  if (fit.sample_bytes || fit.largest) {
    section.heading.back() += fmt::format(
        " {} takes ~{} whatever the batch{}.", step.is_training ? "Training" : "It", format_bytes(fit.fixed_bytes),
        fit.sample_bytes ? fmt::format(", and ~{} for each sample", format_bytes(fit.sample_bytes)) : "");
  }
  const auto advise = [&](std::string title, std::string text) {
    section.notes.push_back({Note::Kind::kFinding, std::move(text), std::move(title)});
  };
  if (split.activations + split.step_cache + split.older_traceback >= room.capacity_bytes / 100) {
    advise("Free the failed step before you try again", how_to_free_step(split));
  }
  if (split.in_variables >= room.capacity_bytes / 10) {
    const bool gains = fit.largest_without_variables > fit.largest;
    advise(fmt::format("Other variables hold {}", format_bytes(split.in_variables)),
           fmt::format("{}`%laptime variables` lists them.",
                       gains ? fmt::format("Without them, a batch of ~{} fits. ",
                                           format_count(fit.largest_without_variables.value_or(0)))
                             : ""));
  }
  if (room.cached_bytes >= room.capacity_bytes / 10 && room.cached_bytes > failure.requested_bytes) {
    section.footnote(fmt::format(
        "PyTorch has reserved another {} that no tensor uses. If that is in small pieces, start the kernel with "
        "`PYTORCH_CUDA_ALLOC_CONF=expandable_segments:True`.",
        format_bytes(room.cached_bytes)));
  }
  if (fit.sample_bytes)
    section.footnote("~ marks an estimate. It allows for the layers that were not reached, and leaves a margin.");
  return {std::move(section)};
}

}  // namespace laptime::inline report
