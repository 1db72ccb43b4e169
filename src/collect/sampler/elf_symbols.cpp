#include "collect/sampler/elf_symbols.h"

#include <elf.h>
#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <cstring>
#include <map>
#include <tuple>

#include "base/error.h"
#include "base/mapped_file.h"
#include "base/text.h"

namespace laptime::inline collect::inline sampler {
namespace {

constexpr std::size_t kLongestName = 2048;

// Empty if it can't be read.
class ElfFile {
 public:
  explicit ElfFile(const std::string& path) {
    try {
      bytes_ = file_.emplace(path).bytes();
    } catch (const Error&) {
      bytes_ = {};
    }
  }

  std::string_view bytes() const { return bytes_; }
  void release_pages() const {
    if (file_) file_->release_pages();
  }

  // Empty unless all of them lie in the file.
  template <typename Entry>
  std::span<const Entry> array(std::uint64_t offset, std::uint64_t count) const {
    const std::size_t size = bytes_.size();
    if (offset > size || count > (size - offset) / sizeof(Entry) || offset % alignof(Entry) != 0) return {};
    return {reinterpret_cast<const Entry*>(bytes_.data() + offset), count};
  }

 private:
  std::optional<MappedFile> file_;
  std::string_view bytes_;
};

std::string name_at(std::span<const char> names, std::size_t start) {
  if (start >= names.size()) return "";
  return {&names[start], strnlen(&names[start], names.size() - start)};
}

const Elf64_Shdr* section_of(std::span<const Elf64_Shdr> sections, Elf64_Word type) {
  const auto found = std::ranges::find(sections, type, &Elf64_Shdr::sh_type);
  return found != sections.end() && found->sh_link < sections.size() ? &*found : nullptr;
}

const Elf64_Ehdr* header_of(const ElfFile& file) {
  const auto header = file.array<Elf64_Ehdr>(0, 1);
  return !header.empty() && std::memcmp(header[0].e_ident, ELFMAG "\2", SELFMAG + 1) == 0 ? header.data() : nullptr;
}

struct Function {
  std::uint64_t start = 0;  // in the file
  const Elf64_Sym* symbol = nullptr;

  // Of several names for one function, the exported one is the best known.
  auto rank() const { return std::tuple(start, ELF64_ST_BIND(symbol->st_info) != STB_LOCAL, symbol); }
};

// A file's full table or, if it is stripped, that of its exports.
class SymbolTable {
 public:
  explicit SymbolTable(const ElfFile& file) {
    const Elf64_Ehdr* header = header_of(file);
    if (header != nullptr) sections_ = file.array<Elf64_Shdr>(header->e_shoff, header->e_shnum);
    const Elf64_Shdr* table = section_of(sections_, SHT_SYMTAB);
    is_full_ = table != nullptr;
    if (table == nullptr) table = section_of(sections_, SHT_DYNSYM);
    if (table == nullptr) return;
    names_ = file.array<char>(sections_[table->sh_link].sh_offset, sections_[table->sh_link].sh_size);
    symbols_ = file.array<Elf64_Sym>(table->sh_offset, table->sh_size / sizeof(Elf64_Sym));
  }

  void for_each_function(const auto& visit) const {
    for (const Elf64_Sym& symbol : symbols_) {
      const std::size_t section = symbol.st_shndx;
      if (ELF64_ST_TYPE(symbol.st_info) == STT_FUNC && section != SHN_UNDEF && section < sections_.size())
        visit(Function{symbol.st_value - sections_[section].sh_addr + sections_[section].sh_offset, &symbol});
    }
  }

  // Assembly kernels often lack a size. They then reach as far as `open_end`, within their section.
  std::uint64_t end_of(const Function& function, std::uint64_t open_end) const {
    if (function.symbol->st_size != 0 || !is_full_) return function.start + function.symbol->st_size;
    const Elf64_Shdr& section = sections_[function.symbol->st_shndx];
    return std::min(open_end, section.sh_offset + section.sh_size);
  }

  std::string name_of(const Function& function) const {
    return demangled(name_at(names_, function.symbol->st_name)).substr(0, kLongestName);
  }

 private:
  std::span<const Elf64_Shdr> sections_;
  std::span<const Elf64_Sym> symbols_;
  std::span<const char> names_;
  bool is_full_ = false;
};

std::string build_id_in(const ElfFile& file) {
  constexpr std::size_t kLongestId = 64;
  const Elf64_Ehdr* header = header_of(file);
  if (header == nullptr) return "";
  const auto padded = [](std::uint64_t size) { return (size + 3) / 4 * 4; };
  for (const Elf64_Shdr& section : file.array<Elf64_Shdr>(header->e_shoff, header->e_shnum)) {
    const auto note = file.array<Elf64_Nhdr>(section.sh_offset, section.sh_type == SHT_NOTE ? 1 : 0);
    if (note.empty() || note[0].n_type != NT_GNU_BUILD_ID || note[0].n_descsz > kLongestId) continue;
    const std::uint64_t start = section.sh_offset + sizeof(Elf64_Nhdr) + padded(note[0].n_namesz);
    return fmt::format("{:02x}", fmt::join(file.array<unsigned char>(start, note[0].n_descsz), ""));
  }
  return "";
}

}  // namespace

std::vector<Symbol> find_elf_symbols(const std::string& path, std::span<const std::uint64_t> offsets) {
  if (offsets.empty()) return {};
  const ElfFile file(path);
  const SymbolTable table(file);
  // For each offset, the last function that starts after the offset before it.
  std::vector<Function> nearest(offsets.size());
  table.for_each_function([&](const Function& function) {
    const auto next = static_cast<std::size_t>(std::ranges::lower_bound(offsets, function.start) - offsets.begin());
    if (next < offsets.size() && (nearest[next].symbol == nullptr || function.rank() > nearest[next].rank()))
      nearest[next] = function;
  });
  std::vector<Symbol> symbols;
  Function before;
  for (std::size_t index = 0; index < offsets.size(); ++index) {
    if (nearest[index].symbol != nullptr) before = nearest[index];
    const std::uint64_t end = before.symbol != nullptr ? table.end_of(before, offsets[index] + 1) : 0;
    if (offsets[index] >= end) continue;
    if (symbols.empty() || symbols.back().start != before.start)
      symbols.push_back({before.start, end, table.name_of(before)});
    symbols.back().end = end;
  }
  return symbols;
}

struct ElfIndex::Contents {
  explicit Contents(const std::string& path) : file(path) {}

  ElfFile file;
  SymbolTable table{file};
  std::string build_id = build_id_in(file);
  std::optional<std::vector<Function>> functions;
  std::map<std::uint64_t, Symbol> named;  // by start
};

ElfIndex::ElfIndex(const std::string& path) : contents_(std::make_unique<Contents>(path)) {}
ElfIndex::~ElfIndex() = default;

std::string_view ElfIndex::bytes() const { return contents_->file.bytes(); }
const std::string& ElfIndex::build_id() const { return contents_->build_id; }

const Symbol* ElfIndex::find(std::uint64_t offset) {
  const SymbolTable& table = contents_->table;
  if (!contents_->functions) {
    std::vector<Function>& all = contents_->functions.emplace();
    table.for_each_function([&](const Function& function) { all.push_back(function); });
    std::ranges::sort(all, [](const Function& first, const Function& second) {
      return first.start != second.start ? first.start < second.start : first.rank() < second.rank();
    });
    contents_->file.release_pages();
  }
  const std::vector<Function>& functions = *contents_->functions;
  const auto after = std::ranges::upper_bound(functions, offset, {}, &Function::start);
  if (after == functions.begin()) return nullptr;
  const Function& function = *std::prev(after);
  const std::uint64_t end = table.end_of(function, after != functions.end() ? after->start : UINT64_MAX);
  if (offset >= end) return nullptr;
  const auto [entry, is_new] = contents_->named.try_emplace(function.start);
  if (is_new) entry->second = {function.start, end, table.name_of(function)};
  return &entry->second;
}

}  // namespace laptime::inline collect::inline sampler
