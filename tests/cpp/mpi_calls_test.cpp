#include "analysis/stacks/mpi_calls.h"

#include <gtest/gtest.h>

#include <random>
#include <string>

namespace laptime {
namespace {

TEST(MpiCalls, AreKnownByTheirNameOrTheirCommunicator) {
  for (const char* line :
       {"comm.barrier()", "grid.Allreduce(a, b)", "x = float(self.comm.recv(source=1))", "MPI.COMM_WORLD.Send(a, 0)",
        "row_comm.Gatherv(a, b)", "subcomm2.reduce(x)", "comms[i].Sendrecv(a, 1)", "get_comm().recv()",
        "MPI.Request.Waitall(requests)", "comm.irecv(source=0).wait()", "cart.Neighbor_alltoall(a, b)",
        "comm.Iallgather(a, b).Wait()", "cart.Ineighbor_allgatherv(a, b).Wait()", "comm.issend(x, 1).wait()",
        "comm.Rsend(a, 1)"})
    EXPECT_TRUE(calls_mpi(line)) << line;
}

TEST(MpiCalls, AreNotWorkThatIsNamedAlike) {
  for (const char* line :
       {"if comm.rank == 0: add.reduce(broadcast_to(1.5, 10**14))", "np.add.reduce(parts[comm.rank])",
        "compiled.gather(1, index)", "common.reduce(x)", "recommender.scatter(x)", "cost = log_barrier(x)",
        "allgathered = solve(a)", "reduce(merge, worlds)", "(", "().recv(", ""})
    EXPECT_FALSE(calls_mpi(line)) << line;
}

TEST(MpiCalls, AreFoundAmidAnyText) {
  constexpr std::string_view kCharacters = "comre().[]_ 1\xff";
  std::mt19937 random(1);
  for (int round = 0; round < 2000; ++round) {
    std::string noise(random() % 30, ' ');
    for (char& c : noise) c = kCharacters[random() % kCharacters.size()];
    EXPECT_FALSE(calls_mpi(noise)) << noise;
    EXPECT_TRUE(calls_mpi(std::string(noise).append("; comm.recv(").append(noise))) << noise;
  }
}

}  // namespace
}  // namespace laptime
