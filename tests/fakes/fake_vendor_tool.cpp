// Stands in for the collectors of VTune and Nsight, which the real ittapi and nvtx packages load. It prints each range.
#include <array>
#include <cstdint>
#include <cstdio>
#include <cstring>

namespace {

struct IttDomain {
  int is_enabled = 1;
};

struct IttString {
  const char* text;
};

struct IttId {
  std::array<std::uint64_t, 3> words;
};

struct NvtxAttributes {
  std::array<char, 40> before_message;
  const char* message;  // a registered string, which here is the text itself
};

struct NvtxCallbacks {
  std::size_t size;
  int (*functions_of_module)(int module, void**** table, unsigned* count);
};

int say(const char* tool, const char* name) {
  std::fprintf(stderr, "%s %s%s\n", tool, name != nullptr ? "begin " : "end", name != nullptr ? name : "");
  return 0;
}

char* keep(const char* text) { return strdup(text); }
char* register_string(void* /*domain*/, const char* text) { return keep(text); }
int push(void* /*domain*/, const NvtxAttributes* attributes) { return say("nvtx", attributes->message); }
int pop(void* /*domain*/) { return say("nvtx", nullptr); }

}  // namespace

// NOLINTBEGIN(bugprone-reserved-identifier,readability-identifier-naming)
extern "C" {

const char* __itt_api_version() { return "test"; }

IttDomain* __itt_domain_create(const char* /*name*/) {
  static IttDomain domain;
  return &domain;
}

IttString* __itt_string_handle_create(const char* name) { return new IttString{keep(name)}; }
void __itt_task_begin(IttDomain* /*domain*/, IttId /*task*/, IttId /*parent*/, const IttString* name) {
  say("itt", name->text);
}
void __itt_task_end(IttDomain* /*domain*/) { say("itt", nullptr); }

int InitializeInjectionNvtx2(const void* (*export_table)(std::uint32_t)) {
  constexpr int kCallbacks = 1;
  constexpr int kDomainsModule = 5;
  constexpr int kPush = 4;
  constexpr int kPop = 5;
  constexpr int kRegisterString = 10;
  constexpr int kCreateDomain = 12;
  void*** table = nullptr;
  unsigned count = 0;
  static_cast<const NvtxCallbacks*>(export_table(kCallbacks))->functions_of_module(kDomainsModule, &table, &count);
  *table[kPush] = reinterpret_cast<void*>(push);
  *table[kPop] = reinterpret_cast<void*>(pop);
  *table[kRegisterString] = reinterpret_cast<void*>(register_string);
  *table[kCreateDomain] = reinterpret_cast<void*>(keep);
  return 1;
}
}
// NOLINTEND(bugprone-reserved-identifier,readability-identifier-naming)
