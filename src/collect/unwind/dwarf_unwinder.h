// elfutils' unwinder, libdw, on a copy of a stack. It follows the tables in `.eh_frame`, so it needs no frame pointers.
// It is loaded at run time.
#pragma once

#include <functional>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "collect/sampler/stack_copy.h"
#include "collect/unwind/symbolizer.h"

namespace laptime::inline collect::inline unwind {

struct Libdw;

// Null if this machine has none.
const Libdw* find_libdw();
inline constexpr std::string_view kNoLibdw = "libdw is missing, so a sample has only its innermost native function";
inline constexpr std::string_view kLibdwRemedy = "run `pip install pystack`, which brings it, or install elfutils";

// What the unwinder did to get from one frame to its caller.
struct UnwindStep {
  Address return_address = 0;  // 0 if it found none
  Address slot = 0;            // where that lay on the stack; 0 for a register
  Address highest_read = 0;
  bool lacked_memory = false;
};

class DwarfUnwinder {
 public:
  DwarfUnwinder(const Libdw& libdw, const Symbolizer& code);
  DwarfUnwinder(const DwarfUnwinder&) = delete;
  DwarfUnwinder& operator=(const DwarfUnwinder&) = delete;
  ~DwarfUnwinder();

  // After the mappings were read. True if the files are others than before.
  bool update(bool reopens_all = false);
  // Whether the tables cover it. Where they don't, libdw guesses that there is a frame pointer.
  bool has_rules_for(Address instruction);
  // Until `visit` gives false, or has had a step without a return address.
  void unwind(const Registers& registers, const StackCopy& stack, const std::function<bool(const UnwindStep&)>& visit);

 private:
  class Session;

  Session& session();

  const Libdw* libdw_;
  const Symbolizer* code_;
  std::vector<LoadedFile> files_;
  std::unique_ptr<Session> session_;  // null until it is needed
};

}  // namespace laptime::inline collect::inline unwind
