#include "collect/stacks/ipython_cells.h"

#include <fmt/format.h>

#include <ranges>

#include "base/text.h"
#include "collect/sampler/typed_cell.h"

namespace laptime::inline collect::inline stacks {
namespace {

constexpr std::string_view kTimedSuffix = " (timed)";
constexpr std::size_t kMostCellLines = 20'000;
constexpr std::size_t kMostRecentCells = 200;

// An entry of linecache is a tuple, with the lines at 2.
std::optional<std::string> cached_code(const Interpreter& interpreter, const std::string& file) {
  const PythonObjects& objects = interpreter.objects();
  const Address cache = objects.attribute(interpreter.module("linecache"), "cache");
  const std::vector<Address> entry = objects.items(objects.value_of(objects.entries(cache), file), 3);
  if (entry.size() < 3) return std::nullopt;
  std::string code;
  for (const Address line : objects.items(entry[2], kMostCellLines)) {
    if (code.size() < kLargestSourceFile) code += objects.text(line, kLargestSourceFile).value_or("\n");
  }
  return as_typed(code);
}

}  // namespace

std::string_view IPythonCells::follow(const Interpreter& interpreter, const Interpreter::Stack& stack) {
  const auto frame_of = [&](std::string_view function) {
    return std::ranges::find(stack.frames, function,
                             [](const LocatedFrame& frame) -> const std::string& { return frame.source->function; });
  };
  const auto runner = frame_of("InteractiveShell.run_code");
  if (runner == stack.frames.end() || runner == stack.frames.begin()) return "";
  if (shell_ == 0 && interpreter.objects().attribute(interpreter.local(*runner, 0), "compile") != 0)
    shell_ = interpreter.local(*runner, 0);
  // The runner also calls functions of its own, such as the one that shows a traceback.
  if (!std::prev(runner)->source->function.starts_with('<')) return "";
  const std::string& file = std::prev(runner)->source->file;
  if (const auto magic = frame_of("InteractiveShell.run_cell_magic"); magic < runner)
    adopt_timed_body(interpreter, {stack.frames.begin(), magic}, *magic, file);
  return file;
}

void IPythonCells::adopt_timed_body(const Interpreter& interpreter, std::span<const LocatedFrame> inner,
                                    const LocatedFrame& magic, const std::string& cell_file) {
  constexpr std::size_t kBodyArgument = 3;
  for (const LocatedFrame& frame : inner) {
    SourceLine& line = *frame.source;
    if (line.memo != 0 || !line.file.starts_with("<timed e")) continue;
    const auto body = interpreter.objects().text(interpreter.local(magic, kBodyArgument), kLargestSourceFile);
    // It may be a function of an earlier cell.
    const std::string_view name = std::string_view(line.function).substr(line.function.rfind('.') + 1);
    if (!body || (!name.starts_with('<') && body->find(fmt::format("def {}(", name)) == std::string::npos)) continue;
    timed_file_ = line.file = cell_file + std::string(kTimedSuffix);
    timed_code_ = "%%time\n" + *body;
    // IPython compiles the body without its leading blank lines.
    line.line += 1 + std::ranges::count(body->substr(0, body->find_first_not_of(" \t\n")), '\n');
  }
}

PythonObjects::Entries IPythonCells::numbers_by_file(const Interpreter& interpreter) const {
  const PythonObjects& objects = interpreter.objects();
  return objects.entries(objects.attribute(objects.attribute(shell_, "compile"), "_filename_map"));
}

std::optional<SourceText> IPythonCells::find(const Interpreter& interpreter, const std::string& file) const {
  if (shell_ == 0) return std::nullopt;
  const bool is_timed = file == timed_file_;
  const std::string cell_file = file.substr(0, file.size() - (is_timed ? kTimedSuffix.size() : 0));
  const PythonObjects& objects = interpreter.objects();
  auto number = objects.small_integer(objects.value_of(numbers_by_file(interpreter), cell_file));
  // IPython 7 keeps no numbers, but its own names hold them.
  if (const auto parts = split(cell_file, '-'); !number && parts.size() == 4 && parts[0] == "<ipython")
    number = parse_integer(parts[2]);
  if (!number && !holds_any(cell_file, {"/ipykernel_"})) return std::nullopt;
  const auto code = is_timed ? timed_code_ : cached_code(interpreter, file);
  if (!code) return std::nullopt;
  return SourceText{number ? fmt::format("In[{}]", *number) : "In[ ]", *code};
}

std::vector<std::string> IPythonCells::recent_files(const Interpreter& interpreter) const {
  std::vector<std::string> files;
  const PythonObjects::Entries cells = shell_ != 0 ? numbers_by_file(interpreter) : PythonObjects::Entries();
  for (const auto& [name, number] : cells | std::views::take(kMostRecentCells)) {
    if (auto file = interpreter.objects().text(name)) files.push_back(*std::move(file));
  }
  return files;
}

}  // namespace laptime::inline collect::inline stacks
