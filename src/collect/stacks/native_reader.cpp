#include "collect/stacks/native_reader.h"

#include <algorithm>
#include <ranges>

#include "base/system_root.h"
#include "collect/stacks/thread_registers.h"

namespace laptime::inline collect::inline stacks {
namespace {

constexpr Nanos kPatience = kSecond;
constexpr std::size_t kCopies = 16;
// Without perf, a running thread may still be caught as it waits.
constexpr int kMostRefusals = 100;

// Up to the end of the outermost segment, or as far as the stack is mapped.
std::string read_machine_stack(RemoteMemory& memory, Address start, std::span<const StackSegment> segments) {
  constexpr Address kPage = 4096;
  constexpr Address kBeyondEnd = 64 << 10;
  constexpr Address kLargest = 16 << 20;
  const Address wanted = std::min((segments.empty() ? 0 : segments.back().end - start) + kBeyondEnd, kLargest);
  std::string bytes;
  for (std::size_t size = 0; size < wanted; size = bytes.size()) {
    bytes.resize(size + kPage - (start + size) % kPage);
    if (memory.read(start + size, std::span(bytes).subspan(size))) continue;
    bytes.resize(size);
    break;
  }
  return bytes;
}

std::vector<std::pair<Address, std::int64_t>> lines_of(const PythonProcess::Stack& stack) {
  std::vector<std::pair<Address, std::int64_t>> lines;
  lines.reserve(stack.frames.size());
  for (const LocatedFrame& frame : stack.frames) lines.emplace_back(frame.frame, frame.source->line);
  return lines;
}

// Of its functions, only the one that waits or works says anything, such as take_gil.
std::vector<NativeCall> without_interpreter(std::span<const NativeCall> calls, std::string_view interpreter) {
  std::vector<NativeCall> shown;
  for (bool is_innermost = true; const NativeCall& call : calls) {
    const bool says_something = is_innermost && !call.symbol.empty() && !call.symbol.starts_with("_PyEval_EvalFrame");
    if (call.library != interpreter || says_something) shown.push_back(call);
    is_innermost &= call.library.starts_with("libc.") || call.library.starts_with("libpthread");
  }
  return shown;
}

}  // namespace

NativeReader::NativeReader(pid_t pid, const Libdw& libdw, OpenLibraries& libraries)
    : code_(libraries), unwinder_(libdw, code_) {
  code_.set_root(SystemRoot().proc(pid, "root"));
  code_.add_mappings(read_text(SystemRoot().proc(pid, "maps")).value_or(""));
}

NativeStack NativeReader::read(PythonProcess& python, pid_t id, PythonThread& thread) {
  const Interpreter& interpreter = *python.interpreter();
  NativeStack stack{python.read_stack(thread)};
  std::vector<StackSegment> segments;
  std::vector<std::pair<ThreadRegisters, std::string>> copies;
  const Nanos deadline = monotonic_now() + kPatience;
  for (int refusals = 0; copies.size() < kCopies;) {
    if (copies.empty()) segments = interpreter.segments_of(thread, stack.python);
    const auto lines = lines_of(stack.python);
    auto found = read_registers(python.pid(), id, deadline);
    if (auto* registers = std::get_if<ThreadRegisters>(&found)) {
      const Address start = registers->values.stack_pointer();
      copies.emplace_back(std::move(*registers), read_machine_stack(interpreter.objects().memory(), start, segments));
    } else {
      ++refusals;
      if (stack.obstacle.empty()) stack.obstacle = std::get<std::string>(found);
    }
    stack.python = python.read_stack(thread);
    if (stack.python.is_torn || lines_of(stack.python) != lines) {
      copies.clear();
      if (stack.obstacle.empty()) stack.obstacle = "its calls changed while they were read";
    }
    if (copies.size() < kCopies && (refusals == kMostRefusals || monotonic_now() >= deadline))
      return {.obstacle = stack.obstacle.empty() ? "it was too slow to read" : stack.obstacle};
  }
  stack.obstacle.clear();
  for (std::size_t index = 0; const auto& [registers, bytes] : copies) {
    const Address start = registers.values.stack_pointer();
    const std::vector<NativeCall> calls = unwind(
        StackCopy(registers.values, {{start, registers.top_of_stack}, {start, bytes}}), segments, interpreter.code());
    if (index++ == 0) stack.calls = calls;
    const auto [ours, theirs] = std::ranges::mismatch(stack.calls | std::views::reverse, calls | std::views::reverse);
    stack.python.is_torn |= ours != stack.calls.rend();
    stack.calls.erase(stack.calls.begin(), ours.base());
  }
  stack.calls = without_interpreter(stack.calls, code_.place_of(interpreter.code()).library());
  return stack;
}

std::vector<NativeCall> NativeReader::unwind(const StackCopy& copy, std::span<const StackSegment> segments,
                                             Address interpreter) {
  const StackWalk& walk = walker_.walk(copy, segments, interpreter);
  const auto python_frames_in = [&](std::size_t segment) {
    return segment < segments.size() ? static_cast<std::size_t>(segments[segment].python_frames) : 0;
  };
  std::vector<NativeCall> calls;
  for (const WalkedFrame& frame : walk.frames) {
    const CodePlace place = code_.place_of(frame.address);
    const Symbol* symbol = code_.symbol_at(place);
    calls.push_back(
        {symbol != nullptr ? symbol->name : "", std::string(place.library()), python_frames_in(frame.segment)});
  }
  if (walk.whole_segments < std::max<std::size_t>(segments.size(), 1))
    calls.push_back({.python_frames = python_frames_in(walk.whole_segments)});
  return calls;
}

}  // namespace laptime::inline collect::inline stacks
