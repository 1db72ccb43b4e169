// Hands a profile's samples to the event buffers, from which the monitor unwinds and names them. For the profile's own
// thread.
//
// A layer has no name until an operator has run in its model. A sample in such a layer is deferred for a moment, and
// meanwhile stands in the buffers as a fallback row. So a kill does not lose it.
#pragma once

#include <memory>
#include <string>
#include <vector>

#include "collect/sampler/jit_names.h"
#include "collect/sampler/profile_file.h"
#include "collect/sampler/sampler.h"

namespace laptime::inline collect::inline sampler {

class SampleWriter {
 public:
  // `jit_maps` are files in perf's format that name generated code.
  SampleWriter(ProfileFile& file, const ScriptStacks& scripts, const std::vector<std::string>& jit_maps);

  // With `defers_none`, all that it has is in the buffers afterwards.
  void write(Sampler& sampler, StackTable& stacks, bool defers_none);
  // Before the last samples, since the process may be gone when the monitor comes to them.
  void write_mappings();
  Nanos sampled_cpu() const { return sampled_cpu_; }

 private:
  void write_generated_code();
  void write_sample(const TakenSample& taken, bool is_fallback);
  void write_deferred();

  ProfileFile* file_;
  const ScriptStacks* scripts_;
  std::shared_ptr<EventTrack> track_;
  JitNameReader onednn_names_;
  bool has_voided_names_ = false;
  std::vector<TakenSample> deferred_;
  Nanos next_mappings_ = 0;
  Nanos sampled_cpu_ = 0;
};

}  // namespace laptime::inline collect::inline sampler
