#include "fuzz.h"
#include "predict/gpu_table.h"
#include "predict/operation_table.h"

namespace laptime::fuzz {

// Users' tables of GPUs, operations and measurements.
void try_input(std::string_view bytes) {
  constexpr std::string_view kProduct = "op,dtype,b,m,n,k\nmatmul,fp32,1,512,1024,256\n";
  predict::Catalogue catalogue;
  unless_refused([&] { show_prediction({.whole = read_operations("ops.csv", bytes, {})}, catalogue, {}); });
  unless_refused([&] { read_measurements("timings.csv", bytes, catalogue, &catalogue.at("l4")); });
  add_gpu_table("gpus.csv", bytes, catalogue);
  show_prediction({.whole = read_operations("ops.csv", kProduct, {})}, catalogue, {});
}

}  // namespace laptime::fuzz
