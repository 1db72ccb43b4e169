#include <algorithm>
#include <array>
#include <cstring>

#include "collect/unwind/stack_walker.h"
#include "fuzz.h"

namespace laptime::fuzz {
namespace {

// Random words are no addresses, so every second one becomes one: in this program's code, or on the stack itself.
std::vector<Address> plausible_stack(std::string_view bytes) {
  constexpr Address kReach = 1 << 16;
  std::vector<Address> words(bytes.size() / sizeof(Address) + 1);
  bytes.copy(reinterpret_cast<char*>(words.data()), bytes.size());
  for (Address& word : words) {
    if (word % 4 == 0) word = reinterpret_cast<Address>(&try_input) + word / 4 % kReach;
    if (word % 4 == 1) word = address_of(&words[word / 4 % words.size()]);
  }
  return words;
}

}  // namespace

void try_input(std::string_view bytes) {
  static OpenLibraries libraries;
  Symbolizer parsed(libraries);
  parsed.add_mappings(bytes);
  parsed.add_generated(bytes);
  for (const LoadedFile& file : parsed.loaded_files()) parsed.place_of(file.start).library();

  if (find_libdw() == nullptr) return;
  static Symbolizer code(libraries);
  if (code.loaded_files().empty()) code.add_mappings(read_text("/proc/self/maps").value_or(""));
  static DwarfUnwinder unwinder(*find_libdw(), code);
  StackWalker walker(unwinder, code);
  if (const auto stack = StackCopy::parse(bytes)) walker.walk(*stack, {}, 0);

  const std::vector<Address> words = plausible_stack(bytes);
  Registers registers{.instruction = words.front()};
  registers.general[Registers::kStackPointer] = address_of(words.data());
  registers.general[Registers::kFramePointer] = words.back();
  const Address end = address_of(&words.back());
  std::string copy(128 << 10, '\0');
  copy.resize(copy_own_stack(registers, end, end, copy));
  if (const auto stack = StackCopy::parse(copy))
    walker.walk(*stack, std::array{StackSegment{end, 0}}, reinterpret_cast<Address>(&try_input));
}

}  // namespace laptime::fuzz
