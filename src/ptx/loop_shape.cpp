#include "ptx/loop_shape.h"

#include <bit>

namespace laptime::ptx {
namespace {

constexpr std::uint64_t kMostUnrolling = 64;

bool is_from_data(const Routine& routine, const Term& term) {
  return term.kind == Term::Kind::kName && routine.from_data[term.value];
}

// Its condition is known, or is a known one combined with another.
bool can_leave_without_data(const Routine& routine, int exit) {
  const Block& block = routine.flow.blocks[exit];
  const Term& guard = routine.last_of(exit).guard;
  if (!is_from_data(routine, guard)) return true;
  for (std::size_t index = block.first; index < block.end; ++index) {
    const Op op = routine.opcodes[index].op;
    const std::vector<Operand>& operands = routine.function->instructions[index].operands;
    if ((op == Op::kAnd || op == Op::kOr) && operands[0].terms[0].value == guard.value)
      return !is_from_data(routine, operands[1].terms[0]) || !is_from_data(routine, operands[2].terms[0]);
  }
  return false;
}

bool is_loop_of(const Routine& routine, int loop, const SourceLine& source) {
  const std::vector<int>& exits = routine.flow.loops[loop].exits;
  return source.line != 0 && !exits.empty() && test_of(routine, loop).source == source &&
         is_from_data(routine, test_of(routine, loop).guard);
}

bool is_kept_rolled(const Routine& routine, int loop) {
  return routine.function->instructions[routine.flow.blocks[routine.flow.loops[loop].header].first].follows_nounroll;
}

// The compiler finds the remainder's trips with a mask, on the loop's line. Returns 1 without one.
int unrolling_at(const Routine& routine, const SourceLine& source, std::size_t before) {
  for (std::size_t index = before; index-- > 0 && source.line != 0;) {
    const Instruction& instruction = routine.function->instructions[index];
    if (routine.opcodes[index].op != Op::kAnd || instruction.source != source) continue;
    const Term& mask = instruction.operands[2].terms[0];
    if (mask.kind == Term::Kind::kInteger && mask.value < kMostUnrolling && std::has_single_bit(mask.value + 1))
      return static_cast<int>(mask.value + 1);
  }
  return 1;
}

}  // namespace

const Instruction& test_of(const Routine& routine, int loop) {
  const std::vector<int>& exits = routine.flow.loops[loop].exits;
  const auto last = std::find_if(exits.rbegin(), exits.rend(),
                                 [&](int exit) { return is_from_data(routine, routine.last_of(exit).guard); });
  return routine.last_of(last == exits.rend() ? exits.back() : *last);
}

bool has_known_bound(const Routine& routine, int loop) {
  return std::ranges::any_of(routine.flow.loops[loop].exits,
                             [&](int exit) { return can_leave_without_data(routine, exit); });
}

int unrolling_of(const Routine& routine, int loop) {
  const SourceLine& source = test_of(routine, loop).source;
  const int factor = unrolling_at(routine, source, routine.flow.blocks[routine.flow.loops[loop].header].first);
  if (!is_kept_rolled(routine, loop)) return factor;
  for (int other = 0; factor > 1 && other < static_cast<int>(routine.flow.loops.size()); ++other)
    if (is_loop_of(routine, other, source) && !is_kept_rolled(routine, other)) return 0;
  return 1;
}

int past_jumps(const Routine& routine, int block) {
  for (int jumps = 0; jumps < 8; ++jumps) {
    const Block& at = routine.flow.blocks[block];
    if (at.end - at.first != 1 || at.successors.size() != 1 || routine.opcodes[at.first].op != Op::kBranch) break;
    block = at.successors[0];
  }
  return block;
}

bool leads_to_header(const Routine& routine, int block, int loop) {
  return past_jumps(routine, block) == past_jumps(routine, routine.flow.loops[loop].header);
}

int way_into_loop(const Routine& routine, int block) {
  const Flow& flow = routine.flow;
  const SourceLine& source = routine.last_of(block).source;
  std::vector<bool> is_goal(flow.blocks.size());
  for (int loop = 0; loop < static_cast<int>(flow.loops.size()); ++loop)
    if (is_loop_of(routine, loop, source) && !flow.is_inside(block, loop) && unrolling_of(routine, loop) > 0)
      is_goal[flow.loops[loop].header] = true;
  if (std::ranges::count(is_goal, true) == 0) return kNone;

  // Breadth first, since the shortest way passes no remainder.
  std::vector<std::pair<int, int>> queue;
  for (const int way : flow.blocks[block].successors) queue.emplace_back(way, way);
  std::vector<bool> seen(flow.blocks.size());
  for (std::size_t index = 0; index < queue.size(); ++index) {
    const auto [at, way] = queue[index];
    if (is_goal[at]) return way;
    for (const int next : flow.blocks[at].successors) {
      if (seen[next] || flow.blocks[next].rank <= flow.blocks[at].rank) continue;
      seen[next] = true;
      queue.emplace_back(next, way);
    }
  }
  return kNone;
}

}  // namespace laptime::ptx
