#include "report/report.h"

#include <fmt/format.h>

#include "analysis/laps/profiles.h"

#include "base/text.h"
#include "format/stack_tables.h"
#include "report/calls_view.h"
#include "report/counts_view.h"
#include "report/findings_view.h"
#include "report/laps_view.h"
#include "report/lines_view.h"
#include "report/memory_view.h"
#include "report/model_view.h"
#include "report/profile_view.h"
#include "report/ranks_view.h"
#include "report/roofline_view.h"
#include "report/steps_view.h"
#include "report/timeline_view.h"

namespace laptime::inline report {
namespace {

constexpr std::size_t kMostProfilesShown = 4;
constexpr std::size_t kValuesPerLevel = 14'000;

Document with_profile(const OpenRecording& opened, const std::optional<Window>& window, const auto& show) {
  return window ? show(opened.model_in(*window)) : show(opened.model());
}

Document one_profile(const ProfileSummary& model, const MemoryProfile& memory, const MeasuredRoofs& roofs,
                     std::string_view chapter) {
  Document document;
  if (!model.samples.sources.empty()) append(document, {profile_section(model)}, chapter);
  append(document, memory_sections(memory, /*is_asked_for=*/false), "Memory");
  if (!model.empty()) append(document, {layers_section(model)}, "Layers");
  const std::size_t before_tables = document.size();
  for (const Section& section : model_sections(model)) append(document, {section}, section.heading.front());
  if (const std::optional<Roofline> roofline = roofline_of(model, roofs)) {
    append(document, roofline_sections(*roofline), "Roofline");
  } else if (!model.shapes.empty() && document.size() > before_tables) {
    document.back().footnote(std::string(kHowToGetRoofline));
  }
  return document;
}

Document latest_profiles(const OpenRecording& opened, std::span<const ProfiledRange> ranges,
                         const MeasuredRoofs& roofs) {
  Document document;
  for (std::size_t index = ranges.size() - std::min(ranges.size(), kMostProfilesShown); index < ranges.size();
       ++index) {
    const std::string title =
        printable(fmt::format("Profile {} of {}: {}", index + 1, ranges.size(), ranges[index].cells));
    append(document, {{.heading = {title}}}, title);
    const Window& window = ranges[index].window;
    append(document, one_profile(opened.model_in(window), opened.memory_in(window), roofs, ""));
  }
  return document;
}

// At every level that was recorded.
Section whole_timeline(const OpenRecording& opened) {
  const Summary& summary = opened.summary;
  const Stream* monitor = find_main_monitor(opened.recording);
  if (monitor == nullptr) return {.notes = {{.text = "This recording holds no samples."}}};
  std::vector<Timeline> timelines;
  for (const std::string& level : recorded_levels(*monitor))
    timelines.push_back(
        make_timeline(opened.recording, summary, {.metrics = {"all"}, .level = level, .most_values = kValuesPerLevel}));
  return {.chapter = summary.hosts > 1 ? "Timeline of " + printable(summary.header.host) : "Timeline",
          .charts = {timeline_chart(timelines, kValuesPerLevel)}};
}

// Takes the heading and the alerts off the laps.
Section opening_of(Section& laps) {
  Section opening{.heading = std::exchange(laps.heading, {})};
  const auto is_alert = [](const Note& note) { return note.kind == Note::Kind::kAlert; };
  std::ranges::copy_if(laps.notes, std::back_inserter(opening.notes), is_alert);
  std::erase_if(laps.notes, is_alert);
  return opening;
}

Section monitored_section(const OpenRecording& opened, ReportFor medium) {
  constexpr std::size_t kLinesShown = 8;
  Section section = lines_section(opened.monitored(), kLinesShown);
  for (const RecordedNote& note : opened.summary.notes) {
    if (note.topic == kStacksTopic && !note.fault)
      section.footnote(printable(fmt::format("Lines are missing: {}; {}.", note.detail, note.remedy)));
  }
  if (section.table.rows() == 0) return {.notes = std::move(section.notes)};
  if (medium == ReportFor::kPage) {
    section.tree = sample_tree(opened.monitored().outside_profiles);
    section.tabs.push_back({"Lines", std::exchange(section.table, {})});
  }
  return section;
}

Document findings_of(const OpenRecording& opened) {
  return findings_sections(opened.job().findings, opened.summary.has_cells());
}

}  // namespace

Document build_report(const OpenRecording& opened, const MeasuredRoofs& roofs, ReportFor medium) {
  const Summary& summary = opened.summary;
  Document document;
  if (Section laps = laps_section(summary); medium == ReportFor::kPage) {
    append(document, {opening_of(laps)});
    append(document, findings_of(opened), "Findings");
    append(document, {whole_timeline(opened)});
    append(document, {laps}, "Laps");
  } else {
    append(document, {laps});
    append(document, findings_of(opened));
  }
  append(document, {monitored_section(opened, medium)}, "Lines");
  const std::vector<NumberedSteps> steps = number_steps(opened.recording);
  append(document,
         {timed_steps_section(unprofiled_steps(opened.recording, steps, opened.model()),
                              throughput_of(steps, summary, opened.model(), roofs))},
         "Throughput");
  append(document, job_sections(summary, opened.model(), opened.job()), "Ranks");
  append(document, lap_count_sections(summary), "Counters");
  append(document, calls_sections(opened, std::nullopt));
  append(document, profile_sections(opened, std::nullopt, roofs));

  if (medium == ReportFor::kPage) {
    Section history = history_section(summary, choose_cells(summary, {}), /*by_number=*/false);
    history.notes.clear();  // the laps have them
    append(document, {history}, "History");
  }
  return document;
}

Document calls_sections(const OpenRecording& opened, const std::optional<Window>& window) {
  const auto part = window ? std::optional(summarize_calls(opened.call_log(), *window)) : std::nullopt;
  const CallSummary& calls = part ? *part : opened.all_calls();
  Document document;
  if (!calls.functions.empty()) append(document, {calls_section(calls)}, "Calls");
  return document;
}

Document profile_sections(const OpenRecording& opened, const std::optional<Window>& window,
                          const MeasuredRoofs& roofs) {
  const auto ranges = window ? std::vector<ProfiledRange>() : profiled_ranges(opened.recording, opened.summary);
  Document document = ranges.size() > 1 ? latest_profiles(opened, ranges, roofs)
                                        : with_profile(opened, window, [&](const ProfileSummary& model) {
                                            return window
                                                       ? one_profile(model, opened.memory_in(*window), roofs, "Profile")
                                                       : one_profile(model, opened.memory(), roofs, "Profile");
                                          });
  append(document, {garbage_section(garbage_uses(opened.store(), window.value_or(Window())))}, "Garbage collection");
  return document;
}

Document memory_sections(const OpenRecording& opened, const std::optional<Window>& window) {
  return memory_sections(opened.memory_in(window.value_or(Window())), /*is_asked_for=*/true);
}

Document roofline_sections(const OpenRecording& opened, const std::optional<Window>& window,
                           const MeasuredRoofs& roofs) {
  return with_profile(opened, window, [&](const ProfileSummary& model) {
    const std::optional<Roofline> roofline = roofline_of(model, roofs);
    return roofline ? roofline_sections(*roofline) : Document();
  });
}

Document ranks_sections(const OpenRecording& opened) {
  Document document = job_sections(opened.summary, opened.model(), opened.job());
  if (!document.empty()) append(document, findings_of(opened));
  return document;
}

}  // namespace laptime::inline report
