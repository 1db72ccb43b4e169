#include "collect/sampler/elf_symbols.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <map>
#include <optional>
#include <tuple>
#include <vector>

#include "base/error.h"
#include "base/mapped_file.h"
#include "base/text.h"
#include "collect/sampler/elf_file.h"

namespace laptime::inline collect::inline sampler {
namespace {

constexpr std::size_t kLongestName = 2048;

std::unique_ptr<MappedFile> map_if_readable(const std::string& path) {
  try {
    return std::make_unique<MappedFile>(path);
  } catch (const Error&) {
    return nullptr;
  }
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
  explicit SymbolTable(const ElfFile& file) : file_(&file), sections_(file.sections()) {
    auto table = std::ranges::find(sections_, Elf64_Word{SHT_SYMTAB}, &Elf64_Shdr::sh_type);
    is_full_ = table != sections_.end();
    if (!is_full_) table = std::ranges::find(sections_, Elf64_Word{SHT_DYNSYM}, &Elf64_Shdr::sh_type);
    if (table == sections_.end()) return;
    names_ = table->sh_link;
    symbols_ = file.entries<Elf64_Sym>(*table);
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
    return demangled(std::string(file_->text(names_, function.symbol->st_name))).substr(0, kLongestName);
  }

 private:
  const ElfFile* file_;
  std::span<const Elf64_Shdr> sections_;
  std::span<const Elf64_Sym> symbols_;
  std::size_t names_ = 0;
  bool is_full_ = false;
};

std::string build_id_in(const ElfFile& file) {
  constexpr std::size_t kLongestId = 64;
  const auto padded = [](std::uint64_t size) { return (size + 3) / 4 * 4; };
  for (const Elf64_Shdr& section : file.sections()) {
    const auto note = file.array<Elf64_Nhdr>(section.sh_offset, section.sh_type == SHT_NOTE ? 1 : 0);
    if (note.empty() || note[0].n_type != NT_GNU_BUILD_ID || note[0].n_descsz > kLongestId) continue;
    const std::uint64_t start = section.sh_offset + sizeof(Elf64_Nhdr) + padded(note[0].n_namesz);
    return fmt::format("{:02x}", fmt::join(file.array<unsigned char>(start, note[0].n_descsz), ""));
  }
  return "";
}

}  // namespace

struct ElfIndex::Contents {
  explicit Contents(const std::string& path) : mapped(map_if_readable(path)) {}

  std::unique_ptr<MappedFile> mapped;
  std::string_view bytes = mapped ? mapped->bytes() : std::string_view();
  ElfFile file{bytes};
  SymbolTable table{file};
  std::string build_id = build_id_in(file);
  std::optional<std::vector<Function>> functions;
  std::map<std::uint64_t, Symbol> named;  // by start
};

ElfIndex::ElfIndex(const std::string& path) : contents_(std::make_unique<Contents>(path)) {}
ElfIndex::~ElfIndex() = default;

std::string_view ElfIndex::bytes() const { return contents_->bytes; }
const std::string& ElfIndex::build_id() const { return contents_->build_id; }

const Symbol* ElfIndex::find(std::uint64_t offset) {
  const SymbolTable& table = contents_->table;
  if (!contents_->functions) {
    std::vector<Function>& all = contents_->functions.emplace();
    table.for_each_function([&](const Function& function) { all.push_back(function); });
    std::ranges::sort(all, [](const Function& first, const Function& second) {
      return first.start != second.start ? first.start < second.start : first.rank() < second.rank();
    });
    if (contents_->mapped) contents_->mapped->release_pages();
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
