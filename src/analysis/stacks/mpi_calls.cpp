#include "analysis/stacks/mpi_calls.h"

#include <string>

#include "base/text.h"

namespace laptime::inline analysis::inline stacks {
namespace {

constexpr std::string_view kLetters = "abcdefghijklmnopqrstuvwxyz";
constexpr std::string_view kOfName = "abcdefghijklmnopqrstuvwxyz0123456789_";
constexpr std::string_view kOfReceiver = "abcdefghijklmnopqrstuvwxyz0123456789_.[]";

constexpr std::string_view kOnlyMpis =
    "barrier allreduce bcast allgather allgatherv alltoall alltoallv alltoallw waitall";
// NumPy, PyTorch and sockets have these names too.
constexpr std::string_view kCommonNames =
    "recv send ssend bsend rsend sendrecv reduce reduce_scatter gather gatherv scatter scatterv";

// Removes the longest run of `characters` from the end of `text`, and returns it.
std::string_view take_last(std::string_view& text, std::string_view characters) {
  const std::string_view run = text.substr(text.find_last_not_of(characters) + 1);
  text.remove_suffix(run.size());
  return run;
}

// By whole words, since `common` and `compiled` are none.
bool names_communicator(std::string_view receiver) {
  while (!receiver.empty()) {
    const std::string_view word = take_last(receiver, kLetters);
    if (word.ends_with("comm") || lists("comms communicator commworld mpi world", word)) return true;
    if (word.empty()) receiver.remove_suffix(1);
  }
  return false;
}

// `text` ends just before the call's parenthesis.
bool is_mpi_call(std::string_view text) {
  std::string_view name = take_last(text, kOfName);
  // MPI's nonblocking and neighborhood forms.
  for (const std::string_view prefix : {"i", "neighbor_"}) {
    if (name.starts_with(prefix)) name.remove_prefix(prefix.size());
  }
  if (lists(kOnlyMpis, name)) return true;
  if (!lists(kCommonNames, name)) return false;
  if (text.ends_with("().")) text.remove_suffix(3);
  return names_communicator(take_last(text, kOfReceiver));
}

}  // namespace

bool calls_mpi(std::string_view line) {
  const std::string code = lower_case(line);
  for (std::size_t at = code.find('('); at != std::string::npos; at = code.find('(', at + 1)) {
    if (is_mpi_call(std::string_view(code).substr(0, at))) return true;
  }
  return false;
}

}  // namespace laptime::inline analysis::inline stacks
