#include "collect/unwind/dwarf_unwinder.h"

#include <dlfcn.h>
#include <fcntl.h>
#include <link.h>

#include <algorithm>
#include <cstdlib>
#include <filesystem>

#include "base/made_once.h"
#include "base/shared_library.h"

namespace laptime::inline collect::inline unwind {
namespace {

// Of <elfutils/libdwfl.h> and <libelf.h>, whose ABI has stood since elfutils 0.158. All handles are opaque.
using Handle = void*;
constexpr int kElfDoneWithDescriptor = 6;
constexpr int kElfReadMapped = 8;

struct FileCallbacks {
  int (*find_elf)(Handle module, void** data, const char* name, std::uint64_t base, char** file, Handle* elf);
  int (*find_debuginfo)(Handle module, void** data, const char* name, std::uint64_t base, const char* file,
                        const char* link, std::uint32_t checksum, char** debug_file);
  void* section_address = nullptr;
  char** debuginfo_path = nullptr;
};

struct ThreadCallbacks {
  pid_t (*next_thread)(Handle dwfl, void* argument, void** thread_argument);
  bool (*get_thread)(Handle dwfl, pid_t thread, void* argument, void** thread_argument);
  bool (*memory_read)(Handle dwfl, std::uint64_t address, std::uint64_t* word, void* argument);
  bool (*set_initial_registers)(Handle thread, void* thread_argument);
  void* detach = nullptr;
  void* thread_detach = nullptr;
};

// Arm signs return addresses in their top bits, which older versions of libdw leave on.
#ifdef __aarch64__
constexpr std::uint64_t kAddressBits = (std::uint64_t{1} << 48) - 1;
#else
constexpr std::uint64_t kAddressBits = UINT64_MAX;
#endif

// The monitor and the extension lie in site-packages/laptime. pystack's wheel bundles a libdw, and a conda environment
// may have one.
std::string libdw_in_environment() {
  Dl_info place{};
  void* entry = nullptr;
  dladdr1(reinterpret_cast<void*>(&libdw_in_environment), &place, &entry, RTLD_DL_LINKMAP);
  const char* library = entry != nullptr ? static_cast<const link_map*>(entry)->l_name : "";
  std::error_code error;
  const auto packages =
      std::filesystem::canonical(*library != '\0' ? library : "/proc/self/exe", error).parent_path().parent_path();
  for (const std::string& name : list_folder(packages / "pystack.libs")) {
    if (name.starts_with("libdw-")) return packages / "pystack.libs" / name;
  }
  return packages.parent_path().parent_path() / "libdw.so.1";
}

}  // namespace

struct Libdw {
  SharedLibrary library{"libdw.so.1", libdw_in_environment().c_str()};
  bool is_whole = true;

  template <typename Function>
  Function* find(const char* name) {
    auto* function = library.find<Function>(name);
    is_whole &= function != nullptr;
    return function;
  }

  template <typename Function>
  struct Import {
    Import(Libdw* from, const char* name) : call(from->find<Function>(name)) {}
    Function* call;
  };

  Import<Handle(int, int, Handle)> elf_begin{this, "elf_begin"};
  Import<int(Handle, int)> elf_cntl{this, "elf_cntl"};
  Import<Handle(const void* file_callbacks)> begin{this, "dwfl_begin"};
  Import<void(Handle)> end{this, "dwfl_end"};
  Import<Handle(Handle, const char*, std::uint64_t, std::uint64_t)> report_module{this, "dwfl_report_module"};
  Import<int(Handle, void*, void*)> report_end{this, "dwfl_report_end"};
  Import<const char*(Handle, void***, void*, void*, void*, void*, void*, void*)> module_info{this, "dwfl_module_info"};
  Import<Handle(Handle, std::uint64_t)> module_at{this, "dwfl_addrmodule"};
  Import<Handle(Handle, std::uint64_t*)> tables_of{this, "dwfl_module_eh_cfi"};
  Import<int(Handle, std::uint64_t, Handle*)> rules_at{this, "dwarf_cfi_addrframe"};
  Import<bool(Handle, Handle, pid_t, const void* thread_callbacks, void*)> attach_state{this, "dwfl_attach_state"};
  Import<bool(Handle, int, unsigned, const std::uint64_t*)> set_registers{this, "dwfl_thread_state_registers"};
  Import<void(Handle, std::uint64_t)> set_instruction{this, "dwfl_thread_state_register_pc"};
  Import<int(Handle, pid_t, int (*)(Handle, void*), void*)> thread_frames{this, "dwfl_getthread_frames"};
  Import<bool(Handle, std::uint64_t*, bool*)> frame_pc{this, "dwfl_frame_pc"};
};

const Libdw* find_libdw() {
  const Libdw& libdw = made_once([] { return Libdw(); });
  return libdw.is_whole ? &libdw : nullptr;
}

// libdw's view of one set of loaded files. It opens a file when a frame first lies in it.
class DwarfUnwinder::Session {
 public:
  Session(const Libdw& libdw, const Symbolizer& code)
      : libdw_(&libdw), code_(&code), dwfl_(libdw.begin.call(&kFileCallbacks), libdw.end.call) {
    if (!dwfl_) return;
    for (const auto& [file, start, end] : code.loaded_files()) {
      Handle module = libdw.report_module.call(dwfl_.get(), file->path.c_str(), start, end);
      void** data = nullptr;
      libdw.module_info.call(module, &data, nullptr, nullptr, nullptr, nullptr, nullptr, nullptr);
      if (data != nullptr) *data = this;
    }
    libdw.report_end.call(dwfl_.get(), nullptr, nullptr);
    is_attached_ = libdw.attach_state.call(dwfl_.get(), nullptr, kAnyThread, &kThreadCallbacks, this);
  }

  bool has_rules_for(Address instruction) {
    std::uint64_t bias = 0;
    Handle tables = libdw_->tables_of.call(libdw_->module_at.call(dwfl_.get(), instruction), &bias);
    Handle rules = nullptr;
    if (tables == nullptr || libdw_->rules_at.call(tables, instruction - bias, &rules) != 0) return false;
    std::free(rules);  // NOLINT(*-no-malloc): libdw's
    return true;
  }

  void unwind(const Registers& registers, const StackCopy& stack, const std::function<bool(const UnwindStep&)>& visit) {
    walk_ = {&registers, &stack, &visit};
    reads_.clear();
    if (is_attached_) libdw_->thread_frames.call(dwfl_.get(), kAnyThread, take_frame, this);
    if (!walk_.has_stopped) visit(walk_.step);
  }

 private:
  static constexpr pid_t kAnyThread = 1;

  struct Walk {
    const Registers* registers = nullptr;
    const StackCopy* stack = nullptr;
    const std::function<bool(const UnwindStep&)>* visit = nullptr;
    UnwindStep step;
    bool has_begun = false;
    bool has_stopped = false;
  };

  // It is mapped, so that a job's many processes take no descriptors.
  static int open_file(Handle /*module*/, void** data, const char* name, std::uint64_t /*base*/, char** /*file*/,
                       Handle* elf) {
    const Session& self = *static_cast<Session*>(*data);
    const FileDescriptor file = FileDescriptor::open(self.code_->path_to(name), O_RDONLY | O_NONBLOCK);
    *elf = file ? self.libdw_->elf_begin.call(file.get(), kElfReadMapped, nullptr) : nullptr;
    if (*elf != nullptr) self.libdw_->elf_cntl.call(*elf, kElfDoneWithDescriptor);
    return -1;
  }

  static bool read_word(Handle /*dwfl*/, std::uint64_t address, std::uint64_t* word, void* session) {
    Session& self = *static_cast<Session*>(session);
    UnwindStep& step = self.walk_.step;
    const std::optional<std::uint64_t> found = self.walk_.stack->word_at(address);
    step.highest_read = std::max(step.highest_read, address);
    step.lacked_memory |= !found;
    if (found) self.reads_.emplace_back(address, *word = *found & kAddressBits);
    return found.has_value();
  }

  static bool set_registers(Handle thread, void* session) {
    const Session& self = *static_cast<Session*>(session);
    auto general = self.walk_.registers->general;
    for (std::uint64_t& value : general) value &= kAddressBits;
    self.libdw_->set_instruction.call(thread, self.walk_.registers->instruction);
    return self.libdw_->set_registers.call(thread, 0, Registers::kCount, general.data());
  }

  // Only newer versions tell a frame's stack pointer, so its place is where its return address was read.
  static int take_frame(Handle frame, void* session) {
    Session& self = *static_cast<Session*>(session);
    Walk& walk = self.walk_;
    if (!std::exchange(walk.has_begun, true)) return 0;
    UnwindStep step = std::exchange(walk.step, {});
    self.libdw_->frame_pc.call(frame, &step.return_address, nullptr);
    for (const auto& [address, word] : self.reads_) {
      if (word == step.return_address) step.slot = address;
    }
    self.reads_.clear();
    walk.has_stopped = !(*walk.visit)(step) || step.return_address == 0;
    return walk.has_stopped ? 1 : 0;
  }

  // No search for debug files, which would ask a debuginfod server.
  static constexpr FileCallbacks kFileCallbacks{open_file, [](auto...) { return -1; }};
  static constexpr ThreadCallbacks kThreadCallbacks{[](auto...) { return 0; },
                                                    [](Handle, pid_t, void* session, void** argument) {
                                                      *argument = session;
                                                      return true;
                                                    },
                                                    read_word, set_registers};

  const Libdw* libdw_;
  const Symbolizer* code_;
  std::unique_ptr<void, void (*)(Handle)> dwfl_;
  bool is_attached_ = false;
  Walk walk_;
  std::vector<std::pair<Address, std::uint64_t>> reads_;  // of the current step
};

DwarfUnwinder::DwarfUnwinder(const Libdw& libdw, const Symbolizer& code) : libdw_(&libdw), code_(&code) {}
DwarfUnwinder::~DwarfUnwinder() = default;

bool DwarfUnwinder::update(bool reopens_all) {
  if (!reopens_all && files_ == code_->loaded_files()) return false;
  files_ = code_->loaded_files();
  session_.reset();
  return true;
}

DwarfUnwinder::Session& DwarfUnwinder::session() {
  if (!session_) session_ = std::make_unique<Session>(*libdw_, *code_);
  return *session_;
}

bool DwarfUnwinder::has_rules_for(Address instruction) { return session().has_rules_for(instruction); }

void DwarfUnwinder::unwind(const Registers& registers, const StackCopy& stack,
                           const std::function<bool(const UnwindStep&)>& visit) {
  session().unwind(registers, stack, visit);
}

}  // namespace laptime::inline collect::inline unwind
