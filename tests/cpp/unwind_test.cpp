#include <fmt/format.h>
#include <gmock/gmock.h>
#include <sys/mman.h>
#include <ucontext.h>

#include <thread>

#include "collect/unwind/call_sites.h"
#include "collect/unwind/sample_resolver.h"
#include "format/process_trace.h"
#include "format/reader.h"
#include "format/rows.h"
#include "store/mixed_stacks.h"
#include "support.h"

namespace laptime {
namespace {

std::string own_mappings() { return read_text("/proc/self/maps").value_or(""); }

struct CopiedThread {
  Address instruction = 0;
  std::string copy = std::string(256 << 10, '\0');
};

[[gnu::noinline]] void copy_this_thread(CopiedThread& into) {
  ucontext_t context{};
  getcontext(&context);
  const Registers registers = registers_in(&context);
  const auto base = static_cast<Address>(pthread_self());
  into.instruction = registers.instruction;
  into.copy.resize(copy_own_stack(registers, base, base, into.copy));
}

[[gnu::noinline]] void call_the_copier(CopiedThread& into) {
  copy_this_thread(into);
  asm volatile("");
}

// Resolves one sample of a new thread into a recording, and reads that.
ProcessTrace resolved(const std::string& folder, const Libdw* libdw, bool has_copy = true) {
  CopiedThread thread;
  std::thread(call_the_copier, std::ref(thread)).join();
  Writer file(folder, WriterInfo::of_this_process(role::kSampler));
  OpenLibraries libraries;
  SampleResolver resolver(file, getpid(), libdw, libraries);
  resolver.add_row(raw_tables::landmarks(), 1, {getpid(), "", 0, 0, 0, 0});
  resolver.add_row(tables::texts(), 1, {1, "the program's"});
  resolver.add_row(raw_tables::samples(), 2,
                   {10, 0, static_cast<int>(SampleState::kNative), 0, 1, thread.instruction, "",
                    has_copy ? thread.copy : std::string()});
  resolver.flush();
  file.close();
  Losses lost;
  return read_process_trace(Stream(file.path(), lost));
}

TEST(SampleResolver, UnwindsAThreadToItsStart) {
  if (find_libdw() == nullptr) GTEST_SKIP() << kNoLibdw;
  const Scratch folder;
  const ProcessTrace log = resolved(folder.path(), find_libdw());
  ASSERT_EQ(log.samples.size(), 1);
  EXPECT_THAT(log.texts[log.samples[0].symbol], testing::HasSubstr("copy_this_thread("));
  EXPECT_EQ(log.texts[log.samples[0].library], "laptime_tests");
  EXPECT_EQ(log.texts[log.samples[0].scope], "the program's");
  EXPECT_THAT(log.texts[log.native_frames[log.samples[0].callers].symbol], testing::HasSubstr("call_the_copier("));
  EXPECT_THAT(log.texts[log.native_frames.at(1).library], testing::StartsWith("libc"));
}

template <int kWhich>
[[gnu::noinline]] void call_by_way_of(CopiedThread& into) {
  call_the_copier(into);
  asm volatile("" : : "r"(kWhich));
}

// The two ways have frames of one size, so the inner frames lie at the same places.
TEST(StackWalker, RememberedCallersAreThoseThatUnwindingFinds) {
  if (find_libdw() == nullptr) GTEST_SKIP() << kNoLibdw;
  std::array<CopiedThread, 4> copies;
  std::thread([&] {
    for (std::size_t index = 0; index < copies.size(); ++index)
      (index % 2 == 0 ? call_by_way_of<0> : call_by_way_of<1>)(copies[index]);
  }).join();
  OpenLibraries libraries;
  Symbolizer code(libraries);
  code.add_mappings(own_mappings());
  DwarfUnwinder unwinder(*find_libdw(), code);
  StackWalker remembering(unwinder, code);
  std::vector<std::vector<WalkedFrame>> walks;
  for (const CopiedThread& thread : copies) {
    const StackCopy stack = StackCopy::parse(thread.copy).value_or(StackCopy());
    const StackWalk& walk = remembering.walk(stack, {}, 0);
    EXPECT_EQ(walk.whole_segments, 1);
    EXPECT_EQ(walk.frames, StackWalker(unwinder, code).walk(stack, {}, 0).frames);
    walks.push_back(walk.frames);
  }
  EXPECT_EQ(walks[0].at(1), walks[1].at(1));
  EXPECT_NE(walks[0].at(2), walks[1].at(2));
}

TEST(SampleResolver, WithoutACopyTheCallersAreUnknown) {
  if (find_libdw() == nullptr) GTEST_SKIP() << kNoLibdw;
  const Scratch folder;
  const ProcessTrace log = resolved(folder.path(), find_libdw(), /*has_copy=*/false);
  EXPECT_THAT(log.texts[log.samples.at(0).symbol], testing::HasSubstr("copy_this_thread("));
  EXPECT_EQ(StackMixer(log).frame_of(log.samples[0].callers).name, "(unknown callers)");
}

TEST(SampleResolver, WithoutLibdwASampleHasItsInnermostFunctionAndANoteSaysWhy) {
  const Scratch folder;
  const ProcessTrace log = resolved(folder.path(), nullptr);
  EXPECT_THAT(log.texts[log.samples.at(0).symbol], testing::HasSubstr("copy_this_thread("));
  EXPECT_EQ(log.samples[0].callers, 0);
  std::string notes;
  Losses lost;
  for_each_row(Stream(folder / list_folder(folder.path()).at(0), lost), tables::notes(),
               [&](const Row& row) { notes += row.string("detail"); });
  EXPECT_EQ(notes, kNoLibdw);
}

TEST(Symbolizer, NamesLocalAndGeneratedCode) {
  const Scratch folder;
  const Address generated = address_of(mmap(nullptr, 4096, PROT_READ | PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
  folder.write("perf.map", fmt::format("{0:x} 80 old\nnonsense\n0x{0:x} 0x40 jit kernel\n", generated));
  OpenLibraries libraries;
  Symbolizer code(libraries);
  code.add_mappings(own_mappings());
  code.read_jit_map(folder / "perf.map");
  const auto name_at = [&](Address address) {
    const Symbol* symbol = code.symbol_at(code.place_of(address));
    return symbol != nullptr ? symbol->name : "";
  };
  const Address local = reinterpret_cast<Address>(call_the_copier) + 1;
  EXPECT_THAT(name_at(local), testing::HasSubstr("call_the_copier("));
  EXPECT_EQ(code.place_of(local).library(), "laptime_tests");
  EXPECT_EQ(name_at(generated + 0x3F), "jit kernel");
  EXPECT_EQ(name_at(generated + 0x40), "");
  EXPECT_EQ(code.place_of(generated + 0x40).library(), kGeneratedCode);
  EXPECT_EQ(code.place_of(8).library(), "");
}

TEST(Symbolizer, AnUnloadedLibraryStaysUntilAnotherTakesItsPlace) {
  OpenLibraries libraries;
  Symbolizer code(libraries);
  code.add_mappings("1000-2000 r--p 00000000 08:01 5 /a/first.so\n2000-4000 r-xp 00001000 08:01 5 /a/first.so\n");
  EXPECT_EQ(code.loaded_files().at(0).start, 0x1000);
  code.add_mappings("9000-a000 r-xp 00000000 08:01 6 /a/second.so\n");
  EXPECT_EQ(code.place_of(0x2010).library(), "first.so");
  EXPECT_EQ(code.place_of(0x2010).offset, 0x1010);
  code.add_mappings("3000-5000 r-xp 00000000 08:01 7 /a/third.so\n");
  EXPECT_EQ(code.place_of(0x2010).library(), "");
  EXPECT_EQ(code.place_of(0x3010).library(), "third.so");
}

TEST(CallSites, KnowsEachFormOfCall) {
  using namespace std::string_view_literals;
  const auto before_end = [](std::string_view code) { return x86_call_before(code, code.size()); };
  // Through rax, 8(%rax), 8(%rsp), 256(%rbx), an address beside the code, and a table.
  for (const std::string_view call : {"\xFF\xD0"sv, "\xFF\x50\x08"sv, "\xFF\x54\x24\x08"sv, "\xFF\x93\0\1\0\0"sv,
                                      "\xFF\x15\0\1\0\0"sv, "\xFF\x14\xC5\0\1\0\0"sv})
    EXPECT_EQ(before_end(call).value_or(CallSite{1}).target, std::nullopt);
  EXPECT_EQ(before_end("\x90\x90\xE8\xFA\xFF\xFF\xFF"sv).value_or(CallSite()).target, 1);
  // A jump through rax, a return, a call with another byte after it, and one that leaves the file.
  for (const std::string_view other : {"\xFF\xE0"sv, "\xC3"sv, "\xFF\xD0\x90"sv, "\xE8\0\0\0\1"sv})
    EXPECT_FALSE(before_end(other));
}

TEST(StackMixer, AWaitingSampleBorrowsTheNativeFramesOfTheSameCall) {
  ProcessTrace log;
  const auto text = [&](const char* name) { return log.texts.add(name); };
  log.frames = {
      {}, {0, text("main"), text("a.py"), 1}, {1, text("f"), text("a.py"), 5}, {1, text("f"), text("a.py"), 6}};
  log.native_frames = {{}, {0, text("integrate"), text("x.so"), 1}, {1, text("ufunc"), text("x.so"), 0}};
  log.samples = {{.stack = 2, .callers = 2}};
  const StackMixer mixer(log);
  const auto outline = [](const MixedStack& mixed) {
    std::string shown;
    for (const auto& [is_native, id] : mixed.outer) shown += fmt::format("{}{} ", is_native ? 'n' : 'p', id);
    for (const NativeId id : mixed.inner) shown += fmt::format("inner{}", id);
    return shown;
  };
  EXPECT_EQ(outline(mixer.mix(2, 2, false)), "p1 n1 p2 inner2");
  EXPECT_EQ(outline(mixer.mix(3, 0, true)), "p1 n1 p3 ");
  EXPECT_EQ(outline(mixer.mix(3, 0, false)), "p1 p3 ");
}

}  // namespace
}  // namespace laptime
