#include "collect/stacks/interpreter.h"

#include "base/text.h"
#include "collect/stacks/loaded_library.h"

namespace laptime::inline collect::inline stacks {
namespace {

constexpr std::size_t kMostCandidates = 8;
constexpr std::size_t kMostInterpreters = 256;
constexpr std::size_t kMostThreadStates = 4096;

}  // namespace

std::vector<Address> interpreter_candidates(std::string_view maps, std::string_view program) {
  std::vector<Address> starts{0};
  while (!maps.empty() && starts.size() < kMostCandidates) {
    std::string_view line = take_line(maps);
    const auto start = parse_integer(take_until(line, '-'), 16);
    skip_words(line, 2);
    if (!start || parse_integer(take_word(line), 16) != 0) continue;
    skip_words(line, 2);
    const std::string_view path = trim(line);
    const std::string_view name = path.substr(path.rfind('/') + 1);
    if (path == program && starts.front() == 0) {
      starts.front() = static_cast<Address>(*start);
    } else if (name.starts_with("libpython") || name.starts_with("python")) {
      starts.push_back(static_cast<Address>(*start));
    }
  }
  return starts;
}

std::variant<NoInterpreter, std::unique_ptr<Interpreter>> Interpreter::find(RemoteMemory& memory,
                                                                            std::span<const Address> candidates) {
  NoInterpreter none;
  for (const Address start : candidates) {
    const LoadedLibrary library(memory, start);
    const Address code = library.find("Py_GetVersion");
    if (code == 0) continue;
    // A program may have its own copy of a library's variable, which the library then uses too.
    const LoadedLibrary program(memory, candidates.front());
    const auto symbol = [&](std::string_view name) {
      const Address copy = program.find(name);
      return copy != 0 ? copy : library.find(name);
    };
    const Address version_at = symbol("Py_Version");
    const PythonVersion version{memory.pointer(version_at)};
    const Address runtime = symbol("_PyRuntime");
    const auto layout = read_layout(memory, runtime, version);
    if (!version.is_supported())
      none.unsupported = version_at == 0 ? "a Python older than 3.11" : "Python " + version.text();
    const PythonTypes types{symbol("PyCode_Type"), symbol("PyUnicode_Type"), symbol("PyBytes_Type"),
                            symbol("PyDict_Type"), symbol("PyList_Type"),    symbol("PyTuple_Type"),
                            symbol("PyLong_Type")};
    // Not so in a file that is only mapped as data, or that has yet to be relocated.
    if (layout && memory.load<Address>(types.code + layout->object.type) == symbol("PyType_Type"))
      return std::make_unique<Interpreter>(PythonObjects(memory, *layout, types), runtime, version_at, code);
  }
  return none;
}

bool Interpreter::is_there() const { return objects_.memory().pointer(version_) == objects_.layout().version.hex; }

std::optional<std::map<pid_t, Address>> Interpreter::threads() {
  const PythonLayout& layout = objects_.layout();
  snapshot_.take(pages_of_threads_);
  bool is_whole = true;
  const auto follow = [&](Address from) {
    const auto value = snapshot_.load<Address>(from);
    is_whole = is_whole && value;
    return value.value_or(0);
  };
  // Both lists have the newest first.
  std::vector<Address> interpreters;
  for (Address one = follow(runtime_ + layout.first_interpreter); one != 0;
       one = follow(one + layout.interpreter.next)) {
    if (interpreters.size() == kMostInterpreters) return std::nullopt;
    interpreters.insert(interpreters.begin(), one);
  }
  std::map<pid_t, Address> states;
  std::size_t count = 0;
  for (const Address one : interpreters) {
    for (Address state = follow(one + layout.interpreter.first_thread); state != 0;
         state = follow(state + layout.thread.next)) {
      if (++count > kMostThreadStates) return states;
      // The oldest wins, since a thread that is still starting may bear the id of its maker. A thread that has entered
      // a subinterpreter has a second state there.
      const auto id = static_cast<pid_t>(follow(state + layout.thread.native_id));
      if (id > 0 && (one == interpreters.front() || innermost_frame(snapshot_, layout, state) != 0)) states[id] = state;
    }
  }
  pages_of_threads_ = snapshot_.used();
  main_interpreter_ = interpreters.empty() ? 0 : interpreters.front();
  return is_whole ? std::optional(states) : std::nullopt;
}

Interpreter::Stack Interpreter::read_stack(PythonThread& thread) {
  FrameChain chain = read_frame_chain(snapshot_, objects_.layout(), thread);
  std::vector<LocatedFrame> frames = codes_.locate(objects_, chain);
  return {std::move(frames), chain.is_torn, chain.is_cut};
}

// Each run of the interpreter's loop has a _PyCFrame on the machine stack in 3.11, and later a frame without code.
std::vector<StackSegment> Interpreter::segments_of(const PythonThread& thread, const Stack& stack) const {
  constexpr PythonLayout::Offset kPreviousCFrame = 16;
  const PythonLayout& layout = objects_.layout();
  RemoteMemory& memory = objects_.memory();
  std::vector<StackSegment> segments;
  Address link = memory.pointer(thread.state + layout.thread.frame);
  const auto frame_in = [&](Address c_frame) {
    return memory.pointer(c_frame + layout.thread.frame_in_cframe.value_or(0));
  };
  if (layout.version.minor() == 11) {
    for (; link != 0 && segments.size() < stack.frames.size(); link = memory.pointer(link + kPreviousCFrame)) {
      const auto innermost = std::ranges::find(stack.frames, frame_in(link), &LocatedFrame::frame);
      if (innermost == stack.frames.end()) break;
      segments.push_back({link, innermost - stack.frames.begin()});
    }
    return segments;
  }
  if (layout.thread.frame_in_cframe) link = frame_in(link);
  std::size_t depth = 0;
  for (std::size_t inside = 0, steps = 0; link != 0 && steps < kLongestChain; ++steps) {
    if (depth < stack.frames.size() && stack.frames[depth].frame == link) {
      ++depth;
    } else if (depth > inside && memory.load<std::uint8_t>(link + layout.frame.owner) >= kFirstOwnerWithoutCode) {
      segments.push_back({link, static_cast<std::int64_t>(std::exchange(inside, depth))});
    }
    link = memory.pointer(link + layout.frame.previous);
  }
  return segments;
}

Address Interpreter::local(const LocatedFrame& frame, std::size_t index) const {
  return without_tag(
      objects_.memory().pointer(frame.frame + objects_.layout().frame.locals + (index * sizeof(Address))));
}

std::optional<std::string> Interpreter::thread_name(const Stack& stack) const {
  constexpr std::size_t kLongestThreadName = 200;
  if (stack.frames.empty() || stack.frames.back().source->function != "Thread._bootstrap") return std::nullopt;
  return objects_.text(objects_.attribute(local(stack.frames.back(), 0), "_name"), kLongestThreadName);
}

Address Interpreter::module(std::string_view name) const {
  PythonObjects::Entries modules =
      objects_.entries(objects_.memory().pointer(main_interpreter_ + objects_.layout().interpreter.modules));
  // The standard library's come early.
  std::ranges::reverse(modules);
  return objects_.value_of(modules, name);
}

}  // namespace laptime::inline collect::inline stacks
