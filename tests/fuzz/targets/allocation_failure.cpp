#include "analysis/variables/allocation_failure.h"

#include "fuzz.h"
#include "report/out_of_memory_view.h"

namespace laptime::fuzz {

void try_input(std::string_view bytes) {
  const std::optional<AllocationFailure> failure = parse_allocation_failure(bytes);
  if (!failure) return;
  if (failure->gpu.value_or(0) < 0 || failure->requested_bytes.value_or(0) < 0)
    throw std::logic_error("a negative device or size");
  const FailedStep step{
      .model = {.modules = {{.name = "0", .classes = "Linear", .weights = {{8, 8}}}}, .input = {4, 8}}};
  document_json(out_of_memory_sections({}, step, {"cpu", 1e6, 2e6}, *failure));
}

}  // namespace laptime::fuzz
