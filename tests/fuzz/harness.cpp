#include <unistd.h>

#include <algorithm>
#include <array>
#include <filesystem>
#include <fstream>
#include <random>

#include "../cpp/cells.h"
#include "base/json.h"
#include "base/text.h"
#include "fuzz.h"

namespace laptime::fuzz {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view kNameMark = "\n@@ ";

bool is_tame(std::string_view name) {
  constexpr std::size_t kLongestName = 120;
  const auto is_plain = [](unsigned char letter) { return letter > ' ' && letter <= '~'; };
  return !name.empty() && name.size() <= kLongestName && name.find("..") == std::string_view::npos &&
         std::ranges::all_of(name, is_plain);
}

}  // namespace

std::vector<File> files_in(std::string_view bytes) {
  std::vector<File> files;
  for (std::size_t mark = bytes.find(kNameMark); mark != std::string_view::npos; mark = bytes.find(kNameMark)) {
    bytes.remove_prefix(mark + kNameMark.size());
    const std::string_view name = take_line(bytes);
    if (is_tame(name)) files.push_back({std::string(name), std::string(bytes.substr(0, bytes.find(kNameMark)))});
  }
  return files;
}

TextTable table_in(const File& file) {
  return table_from(valid_utf8(file.bytes), file.bytes.find(';') < file.bytes.find('\n') ? ';' : ',', file.name);
}

const std::string& scratch() {
  static const std::string folder = fs::temp_directory_path() / ("laptime-fuzz-" + std::to_string(getpid()));
  return folder;
}

std::string write_scratch(const File& file) {
  std::string path = scratch() + "/" + file.name;
  std::error_code a_file_is_in_the_way;
  fs::create_directories(fs::path(path).parent_path(), a_file_is_in_the_way);
  std::ofstream(path, std::ios::binary) << file.bytes;
  return path;
}

}  // namespace laptime::fuzz

// NOLINTNEXTLINE(readability-identifier-naming): libFuzzer's name
extern "C" int LLVMFuzzerTestOneInput(const char* bytes, std::size_t size) {
  using namespace laptime::fuzz;
  std::filesystem::create_directory(scratch());
  unless_refused([&] { try_input({bytes, size}); });
  std::filesystem::remove_all(scratch());
  return 0;
}

// NOLINTNEXTLINE(readability-identifier-naming): libFuzzer's name
extern "C" std::size_t LLVMFuzzerMutate(char* bytes, std::size_t size, std::size_t room);

// Changing bytes seldom turns a whole number into an extreme one, so every fourth change does just that.
// NOLINTNEXTLINE(readability-identifier-naming): libFuzzer's name
extern "C" std::size_t LLVMFuzzerCustomMutator(char* bytes, std::size_t size, std::size_t room, unsigned seed) {
  constexpr auto kExtremes = std::to_array<std::string_view>(
      {"0", "-1", "2147483648", "4000000000000", "9223372036854775807", "-9223372036854775807", "1e308", "1e-320"});
  constexpr std::string_view kDigits = "0123456789";
  std::minstd_rand chance(seed);
  std::string text(bytes, size);
  const std::size_t digit = chance() % 4 == 0 ? text.find_first_of(kDigits, chance() % (size + 1)) : std::string::npos;
  if (digit == std::string::npos) return LLVMFuzzerMutate(bytes, size, room);
  const std::size_t start = text.find_last_not_of(kDigits, digit) + 1;
  text.replace(start, text.find_first_not_of(kDigits, digit) - start, kExtremes.at(chance() % kExtremes.size()));
  return text.copy(bytes, room);
}
