// Names the native code at another process's addresses.
//
// It keeps the mappings of a library that was unloaded until another takes their place, since samples come late.
#pragma once

#include <map>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/file.h"
#include "collect/sampler/elf_symbols.h"
#include "collect/sampler/own_memory.h"

namespace laptime::inline collect::inline unwind {

inline constexpr std::string_view kGeneratedCode = "[JIT]";

// The files that are open, by their identity on disk, so that a job's processes share each index.
using OpenLibraries = std::map<std::string, std::weak_ptr<ElfIndex>>;

// A file that a process runs code from.
struct CodeFile {
  std::string path;
  std::string name;  // without its folder
  std::string identity;
  std::shared_ptr<ElfIndex> index;  // null until it is needed
};

struct CodePlace {
  bool is_code = false;
  CodeFile* file = nullptr;  // null for generated code
  std::uint64_t offset = 0;  // in the file, or else the address

  // Empty where it is unknown.
  std::string_view library() const {
    if (file != nullptr) return file->name;
    return is_code ? kGeneratedCode : "";
  }
};

struct LoadedFile {
  const CodeFile* file = nullptr;
  Address start = 0;  // of its first segment
  Address end = 0;    // of its code

  bool operator==(const LoadedFile&) const = default;
};

class Symbolizer {
 public:
  explicit Symbolizer(OpenLibraries& libraries) : libraries_(&libraries) {}

  // Paths are looked up under that folder first, for a process in a container.
  void set_root(const std::string& folder);
  // Takes the text of /proc/PID/maps.
  void add_mappings(std::string_view lines);
  // Takes lines in the format of perf's maps.
  void add_generated(std::string_view lines);
  void forget_generated();
  // Reads such a file, if it has changed.
  void read_jit_map(const std::string& path);
  // A file that is written over can't be read through its old mapping. True if there was one.
  bool close_changed_files();

  CodePlace place_of(Address address) const;
  // Null if it has no name. Its start and end are offsets, as the place's.
  const Symbol* symbol_at(const CodePlace& place);
  ElfIndex& index_of(CodeFile& file);

  // By the latest mappings.
  const std::vector<LoadedFile>& loaded_files() const { return loaded_; }
  // Where this process can open it.
  std::string path_to(const std::string& path) const;

 private:
  struct Mapping {
    Address end = 0;
    Address file_start = 0;  // where the file's first byte would lie
    CodeFile* file = nullptr;
  };

  OpenLibraries* libraries_;
  FileDescriptor root_;
  std::map<std::string, CodeFile, std::less<>> files_;  // by inode and path
  std::map<Address, Mapping> mappings_;                 // by start
  std::vector<LoadedFile> loaded_;
  std::map<Address, Symbol> generated_;  // by start
  std::map<std::string, std::int64_t> jit_map_sizes_;
};

// Whether a thread there only waits for work, or for other threads.
bool is_spinning(std::string_view symbol, std::string_view library);

}  // namespace laptime::inline collect::inline unwind
