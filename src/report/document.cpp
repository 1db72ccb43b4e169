#include "report/document.h"

#include <fmt/format.h>

#include "base/json.h"
#include "base/units.h"

namespace laptime::inline report {
namespace {

template <typename Enum>
const char* word_for(Enum value, std::initializer_list<const char*> words) {
  return std::data(words)[static_cast<std::size_t>(value)];
}

Json json_of(const ChartSeries& series) {
  return {{"name", series.name},
          {"colour", or_null(series.colour)},
          {"style", word_for(series.style, {"line with dots", "line", "dashed", "discs"})},
          {"x", series.x},
          {"y", series.y},
          {"low", series.low},
          {"high", series.high},
          {"weights", series.weights},
          {"labels", series.labels},
          {"remark", series.remark},
          {"top", series.top}};
}

Json json_of(const ChartAxis& axis) {
  return {{"title", axis.title}, {"unit", axis.unit}, {"base", axis.base}, {"start", axis.from}, {"end", axis.to}};
}

Json json_of(const Note& note) {
  return {{"kind", word_for(note.kind, {"alert", "finding", "footnote"})}, {"title", note.title}, {"text", note.text}};
}

Json json_of(const Chart& chart);
Json json_of(const Section& section);

// NOLINTBEGIN(misc-no-recursion): a tab has no tabs
Json json_of(const Tab& tab) { return json_of(Section{.heading = {tab.title}, .table = tab.table, .code = tab.code}); }

template <typename Part>
Json list_of(const std::vector<Part>& parts) {
  Json list = Json::array();
  for (const Part& part : parts) list.push_back(json_of(part));
  return list;
}

Json json_of(const Chart& chart) {
  return {{"kind", word_for(chart.kind,
                            {"log-log", "grouped bars", "bar panels", "heat map", "columns", "timeline", "stacked"})},
          {"title", chart.title},
          {"x", json_of(chart.x)},
          {"y", json_of(chart.y)},
          {"categories", chart.categories},
          {"series", list_of(chart.series)},
          {"coarse", list_of(chart.coarse)},
          {"levels", chart.levels}};
}

Json json_of(const Section& section) {
  Json columns = Json::array();
  for (const TableColumn& column : section.table.columns) columns.push_back(column.name);
  Json rows = Json::array();
  for (std::size_t row = 0; row < section.table.rows(); ++row) rows.push_back(row_text(section.table, row));
  return {{"chapter", section.chapter},
          {"heading", section.heading},
          {"columns", columns},
          {"rows", rows},
          {"code", section.code},
          {"shows_code", section.shows_code},
          {"ends_with_total", section.ends_with_total},
          {"tree", section.tree ? Json{{"name", section.tree->name}, {"json", section.tree->json}} : Json()},
          {"tabs", list_of(section.tabs)},
          {"charts", list_of(section.charts)},
          {"notes", list_of(section.notes)}};
}
// NOLINTEND(misc-no-recursion)

}  // namespace

void Section::note_left_out(std::size_t count, std::string_view what) {
  if (count > 0) footnote(fmt::format("{} {} are left out; --json has them all.", count, what));
}

void append(Document& document, Document sections, std::string_view chapter) {
  for (Section& section : sections) {
    if (!section.table.columns.empty() && section.table.rows() == 0 && !section.tree) continue;
    if (!chapter.empty()) section.chapter = std::exchange(chapter, "");
    document.push_back(std::move(section));
  }
}

std::string cell_text(const Cell& cell, Unit unit) {
  if (cell.is_null()) return cell.mark == Mark::kAbsent ? "" : kDash;
  if (const auto* flag = std::get_if<bool>(&cell.value)) return *flag ? "yes" : "no";
  const auto* text = std::get_if<std::string>(&cell.value);
  return (cell.mark == Mark::kEstimate ? "~" : "") + (text != nullptr ? *text : format_in(unit, cell.number()));
}

std::vector<std::string> row_text(const Table& table, std::size_t row) {
  std::vector<std::string> cells;
  cells.reserve(table.columns.size());
  for (const TableColumn& column : table.columns) cells.push_back(cell_text(column[row], column.unit));
  return cells;
}

std::string document_json(const Document& document) { return dump(list_of(document)); }

}  // namespace laptime::inline report
