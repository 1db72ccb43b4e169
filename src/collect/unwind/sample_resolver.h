// Stands between a profiled process's rows and its file, in the monitor. It unwinds and names the raw samples, and
// passes all other rows on.
//
// A sample's callers are interned in a prefix tree, `native_frames`, without the frames of the interpreter and of
// laptime. The process numbers its texts from 1 up, so those that are added here go from -1 down.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <tuple>
#include <vector>

#include "base/text_pool.h"
#include "collect/unwind/stack_walker.h"
#include "format/sample_log.h"

namespace laptime::inline collect::inline unwind {

class SampleResolver final : public RowSink {
 public:
  // Without `libdw`, a sample has its innermost function alone.
  SampleResolver(RowSink& file, pid_t pid, const Libdw* libdw, OpenLibraries& libraries);

  void append(const Schema& schema, Nanos time, std::span<const Value> values) override;
  // Writes the samples that have come. They wait for this, since their mappings may come on another track.
  void flush();

 private:
  struct Landmarks {
    std::int64_t thread = 0;
    std::string jit_maps;
    Address interpreter = 0;
    Address laptime = 0;
    Address memmove = 0;
    Address memset = 0;
  };

  struct WaitingSample {
    Nanos time = 0;
    std::int64_t weight = 0;
    std::int64_t thread = 0;
    SampleState state = SampleState::kNative;
    std::int64_t stack = 0;
    std::int64_t scope = 0;
    Address instruction = 0;
    std::vector<StackSegment> segments;
    std::string copy;
  };

  void take_landmarks(std::span<const Value> values);
  void take_sample(Nanos time, std::span<const Value> values);
  void add_mappings(std::string_view lines);
  // True if other files are loaded now.
  bool update_unwinder(bool reopens_all = false);
  // Unless the last reading was less than `patience` times its cost ago. True if other files are loaded now.
  bool read_mappings(int patience);
  void write(const WaitingSample& sample);
  std::string_view symbol_at(Address address);
  std::int64_t callers_of(const WaitingSample& sample);
  // Without an address it stands for frames that are unknown.
  std::int64_t add_frame(std::int64_t parent, std::int64_t python_frames, std::optional<Address> address);
  std::int64_t add_text(std::string_view text);
  std::int64_t build_id_of(const CodePlace& place);

  RowSink* file_;
  pid_t pid_;
  Symbolizer code_;
  std::optional<DwarfUnwinder> unwinder_;
  std::optional<StackWalker> walker_;
  Landmarks landmarks_;
  std::vector<WaitingSample> waiting_;
  Nanos now_ = 0;  // on the process's clock, by its latest sample
  Nanos mappings_read_ = 0;
  Nanos mappings_cost_ = 0;
  TextPool texts_;
  // By parent, Python frames inside, file and offset.
  std::map<std::tuple<std::int64_t, std::int64_t, const CodeFile*, std::uint64_t>, std::int64_t> frames_;
  std::int64_t last_frame_ = 0;
};

}  // namespace laptime::inline collect::inline unwind
