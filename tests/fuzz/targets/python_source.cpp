#include "analysis/advice/loops.h"
#include "analysis/stacks/mpi_calls.h"
#include "collect/sampler/typed_cell.h"
#include "collect/stacks/stack_catalog.h"
#include "fuzz.h"

namespace laptime::fuzz {

void try_input(std::string_view bytes) {
  as_typed(bytes);
  calls_mpi(bytes);
  const advice::PythonSource source(bytes);
  for (std::int64_t line = 0; line < 20; ++line) {
    source.loops_around(line);
    source.keeping_of(line);
    source.calls_only_arithmetic(line);
    for (const char* name : {"main", "Net.forward", "main.<locals>.<lambda>"}) defines_function(bytes, name, line);
  }
}

}  // namespace laptime::fuzz
