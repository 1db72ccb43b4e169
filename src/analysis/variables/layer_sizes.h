// Estimates the tensors of one sample from a model's layers, without running it.
//
// A tensor is positions times width: pixels times channels, or tokens times features. The input's shape is carried
// through the modules in the order of their definition, and corrected wherever the failed step shows the true one. A
// layer with weights keeps its output for the backward pass, and some functions between layers keep more.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

namespace laptime::inline analysis::inline variables {

using TensorShape = std::vector<double>;

struct ModuleFacts {
  std::string name;
  std::string classes;  // its own first, with spaces between
  std::vector<TensorShape> weights;
  double stride = 1;                // over all dimensions
  std::optional<double> positions;  // of one sample's output, where known
  double dropout = 0;
  double heads = 0;
  bool is_trained = false;
  bool is_finished = false;  // and all that it saved is still there
};

struct ModelShape {
  std::vector<ModuleFacts> modules;  // each before its children
  TensorShape input;                 // with the batch first
  bool takes_tokens = false;
  double element_bytes = 4;
  bool on_gpu = false;
  bool has_eager_attention = false;
  bool is_generating = false;
};

// One entry of a list of layers, such as a transformer's, or else a layer with weights. Sizes are bytes for one sample.
struct BlockSize {
  std::string name;
  std::string classes;
  double kept = 0;      // for the backward pass
  double output = 0;    // of its last layer
  double largest = 0;   // of its layers' outputs
  double backward = 0;  // the most that is briefly needed besides
  double forward = 0;   // the most at a time if nothing is kept
  bool is_finished = true;
};

// "encoder.layer.3" for "encoder.layer.3.output.dense".
std::string block_of_layer(const std::string& name);

std::vector<BlockSize> estimate_blocks(const ModelShape& model);

}  // namespace laptime::inline analysis::inline variables
