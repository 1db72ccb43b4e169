#include "collect/stacks/python_layout.h"

#include <fmt/format.h>

#include <algorithm>
#include <cstring>

namespace laptime::inline collect::inline stacks {
namespace {

PythonLayout layout_of_311() {
  return {.first_interpreter = 40,
          .interpreter = {.next = 0, .first_thread = 16, .modules = 888},
          .thread = {.next = 8, .native_id = 160, .frame = 56, .frame_in_cframe = 8},
          .frame = {.previous = 48, .code = 32, .instruction = 56, .locals = 72, .owner = 69},
          .code = {.file = 112, .name = 128, .line_table = 136, .first_line = 72, .bytecode = 184},
          .object = {.header_size = 16, .type = 8},
          .type = {.size = 408, .flags = 168},
          .text = {.state = 32, .ascii_size = 48, .compact_size = 72},
          .tuple_items = 24,
          .dict_keys = 32};
}

PythonLayout layout_of_312() {
  return {.first_interpreter = 40,
          .interpreter = {.next = 0, .first_thread = 72, .modules = 944},
          .thread = {.next = 8, .native_id = 144, .frame = 56, .frame_in_cframe = 0},
          .frame = {.previous = 8, .code = 0, .instruction = 56, .locals = 72, .owner = 70},
          .code = {.file = 112, .name = 128, .line_table = 136, .first_line = 68, .bytecode = 192},
          .object = {.header_size = 16, .type = 8},
          .type = {.size = 416, .flags = 168},
          .text = {.state = 32, .ascii_size = 40, .compact_size = 56},
          .tuple_items = 24,
          .dict_keys = 32};
}

// _Py_DebugOffsets is an array of words, in groups that each begin with a struct's size. Versions insert words, so
// these are the positions of the groups, and of the fields that have moved within theirs.
struct Positions {
  std::size_t modules, thread, native_id, frame, code, object, tuple, dict, text;
};
constexpr std::array<Positions, 3> kPositionsFrom313{
    {{11, 19, 25, 28, 34, 44, 50, 56, 67}, {12, 22, 28, 31, 39, 50, 56, 66, 77}, {12, 22, 31, 39, 47, 58, 68, 78, 89}}};

std::optional<PythonLayout> published_layout(RemoteMemory& memory, Address runtime, PythonVersion version) {
  constexpr std::uint64_t kLargestObjectHead = 512;
  const auto published = memory.load<std::array<std::uint64_t, 96>>(runtime);
  if (!published || std::memcmp(published->data(), "xdebugpy", 8) != 0 || (*published)[1] != version.hex)
    return std::nullopt;
  const std::array<std::uint64_t, 96>& word = *published;
  const Positions& at = kPositionsFrom313.at(static_cast<std::size_t>(version.minor() - 13));
  const bool has_copies = word[2] != 0 && version.minor() >= 14;
  const PythonLayout layout{
      .is_free_threaded = word[2] != 0,
      .first_interpreter = word[5],
      .interpreter = {.next = word[8], .first_thread = word[9], .modules = word[at.modules]},
      .thread = {.next = word[at.thread + 2], .native_id = word[at.native_id], .frame = word[at.thread + 4]},
      .frame = {.previous = word[at.frame + 1],
                .code = word[at.frame + 2],
                .instruction = word[at.frame + 3],
                .locals = word[at.frame + 4],
                .owner = word[at.frame + 5],
                .bytecode_copy = has_copies ? word[at.frame + 7] : 0},
      .code = {.file = word[at.code + 1],
               .name = word[at.code + 3],
               .line_table = word[at.code + 4],
               .first_line = word[at.code + 5],
               .bytecode = word[at.code + 9],
               .bytecode_copies = has_copies ? word[at.code + 10] : 0},
      .object = {.header_size = word[at.object], .type = word[at.object + 1]},
      .type = {.size = word[at.object + 2], .flags = word[at.object + 5]},
      .text = {.state = word[at.text + 1], .ascii_size = word[at.text + 3], .compact_size = word[at.text + 3] + 16},
      .tuple_items = word[at.tuple + 1],
      .dict_keys = word[at.dict + 1]};
  // These are the sizes of buffers. A wrong value of any other only makes a read fail.
  const bool is_sound =
      std::max({layout.code.bytecode, layout.text.ascii_size, layout.object.header_size}) <= kLargestObjectHead;
  return is_sound ? std::optional(layout) : std::nullopt;
}

}  // namespace

std::string PythonVersion::text() const {
  const std::uint64_t level = hex >> 4 & 0xF;
  const std::string stage = level == 0xC ? "rc" : fmt::format("{:x}", level);
  return fmt::format("{}.{}.{}{}", hex >> 24 & 0xFF, minor(), hex >> 8 & 0xFF,
                     level == 0xF ? "" : fmt::format("{}{}", stage, hex & 0xF));
}

std::optional<PythonLayout> read_layout(RemoteMemory& memory, Address runtime, PythonVersion version) {
  // A heap type's tables of methods, and its three names, lie between the plain type and its cached keys.
  constexpr PythonLayout::Offset kBeforeCachedKeys = 464;
  if (!version.is_supported()) return std::nullopt;
  std::optional<PythonLayout> layout = version.minor() == 11 ? layout_of_311() : layout_of_312();
  if (version.minor() >= 13) layout = published_layout(memory, runtime, version);
  if (!layout) return std::nullopt;
  layout->version = version;
  layout->type.cached_keys = layout->type.size + kBeforeCachedKeys;
  return layout;
}

}  // namespace laptime::inline collect::inline stacks
