#include "analysis/variables/layer_sizes.h"

#include <algorithm>
#include <cmath>
#include <functional>
#include <numeric>
#include <span>
#include <utility>

#include "base/text.h"

namespace laptime::inline analysis::inline variables {
namespace {

double elements_in(std::span<const double> shape) {
  return std::accumulate(shape.begin(), shape.end(), 1.0, std::multiplies());
}

bool is_convolution(const ModuleFacts& module) {
  return lists(module.classes, "_ConvNd") && !module.weights.empty() && module.weights.front().size() > 2;
}

bool is_matrix(const TensorShape& shape) { return shape.size() == 2; }
bool is_dense(const ModuleFacts& module) { return std::ranges::any_of(module.weights, is_matrix); }
bool is_attention(const ModuleFacts& module) { return module.heads > 0; }

// In and out. Several matrices, as of an LSTM's gates, add up.
std::pair<double, double> dense_widths(const ModuleFacts& module) {
  const bool is_transposed = lists(module.classes, "Conv1D") || lists(module.classes, "Embedding");
  double in = 0;
  double out = 0;
  for (const TensorShape& shape : module.weights) {
    if (!is_matrix(shape)) continue;
    if (in == 0) in = shape[is_transposed ? 0 : 1];
    out += shape[is_transposed ? 1 : 0];
  }
  return {lists(module.classes, "Embedding") ? 0 : in, out};
}

// The tensors that a function saves besides its result.
double saved_by_function(const ModuleFacts& module) {
  if (holds_any(module.classes, {"NewGELU", "FastGELU", "AccurateGELU"})) return 4;  // written out in Python
  if (holds_any(module.classes, {"QuickGELU"})) return 2;
  return holds_any(module.classes, {"GELU", "SiLU", "Mish", "Hardswish", "LeakyReLU", "ELU", "Softplus", "ReLU6"}) ? 1
                                                                                                                   : 0;
}

std::string_view parent_of_layer(std::string_view name) {
  const std::size_t dot = name.rfind('.');
  return name.substr(0, dot == std::string_view::npos ? 0 : dot);
}

class ShapeFlow {
 public:
  explicit ShapeFlow(const ModelShape& model) : model_(&model), modules_(model.modules) {
    const auto sample = std::span(model.input).subspan(1);
    width_ = model.takes_tokens ? 1 : std::max(sample.back(), 1.0);
    const auto first = std::ranges::find_if(modules_, [](auto& one) { return is_dense(one) || is_convolution(one); });
    if (first != modules_.end() && !model.takes_tokens)
      width_ = std::max(is_convolution(*first) ? sample.front() : dense_widths(*first).first, 1.0);
    positions_ = std::max(elements_in(sample) / width_, 1.0);
    hidden_stride_ = find_hidden_stride();
  }

  std::vector<BlockSize> run() {
    for (std::size_t index = 0; index < modules_.size(); ++index) {
      const ModuleFacts& module = modules_[index];
      keeps_ |= module.is_trained;
      if (!module.weights.empty() || is_attention(module)) enter_block(module);
      if (blocks_.empty()) continue;
      if (is_attention(module)) add_attention(module);
      if (is_convolution(module))
        add_convolution(module);
      else if (is_dense(module))
        add_dense(index);
      else if (!module.weights.empty())
        add_tensor(holds_any(module.classes, {"RMSNorm", "T5LayerNorm"}) ? 1 + 4 / model_->element_bytes : 1,
                   elements());
      else if (holds_any(module.classes, {"MaxPool", "AvgPool", "Upsample", "LPPool"}))
        add_resampling(module);
      else
        add_function(index);
    }
    // Beside the last output, a loss such as cross entropy has a copy and two gradients in fp32.
    if (!blocks_.empty()) {
      BlockSize& last = blocks_.back();
      last.backward = std::max(last.backward, 3 * last.output * 4 / model_->element_bytes);
    }
    return std::move(blocks_);
  }

 private:
  static constexpr std::size_t kNeighbours = 8;

  double elements() const { return positions_ * width_; }

  // Pooling that is a call in `forward` shows only in the width of the first dense layer. If it is 2×2 after each
  // convolution, this is what it does to the positions. Any other pattern can't be placed, and is left out.
  double find_hidden_stride() const {
    double positions = positions_;
    double channels = 0;
    int convolutions = 0;
    for (const ModuleFacts& module : modules_) {
      if (is_convolution(module)) {
        positions /= module.stride;
        channels = module.weights.front().front();
        ++convolutions;
      } else if (is_dense(module) && channels > 0) {
        const double flat = dense_widths(module).first / channels;
        return flat > 1 && positions / flat >= std::pow(4, convolutions) ? 4 : 1;
      }
    }
    return 1;
  }

  void enter_block(const ModuleFacts& module) {
    const std::string name = block_of_layer(module.name);
    if (blocks_.empty() || blocks_.back().name != name) blocks_.push_back({name});
    blocks_.back().classes += module.classes;
    blocks_.back().is_finished &= module.is_finished || module.weights.empty();
  }

  // Of the present shape, made from `input` elements.
  void add_tensor(double copies, double input) {
    BlockSize& block = blocks_.back();
    const double in = input * model_->element_bytes;
    block.output = elements() * model_->element_bytes;
    block.largest = std::max(block.largest, block.output);
    if (keeps_) block.kept += copies * block.output;
    block.backward = std::max({block.backward, 2 * block.output, block.output + in});
    block.forward = std::max(block.forward, 2 * block.output + in);
  }

  void add_convolution(const ModuleFacts& module) {
    const TensorShape& weight = module.weights.front();
    const bool is_transposed = lists(module.classes, "_ConvTransposeNd");
    const double out = weight[is_transposed ? 1 : 0];
    // A residual block's shortcut is defined after the path that has changed the shape already.
    const bool is_shortcut = out == width_ && weight[1] != width_ && elements_in(std::span(weight).subspan(2)) == 1;
    const double input = elements();
    if (!is_shortcut) positions_ = is_transposed ? positions_ * module.stride : positions_ / module.stride;
    positions_ = module.positions.value_or(std::max(positions_, 1.0));
    width_ = out;
    is_image_ = true;
    // The libraries convert the input and its gradient to a layout of their own.
    add_tensor(1, input);
    blocks_.back().backward = std::max(blocks_.back().backward, (elements() + 3 * input) * model_->element_bytes);
    if (hidden_stride_ > 1) shrink_to(positions_ / hidden_stride_, true);
  }

  void add_dense(std::size_t index) {
    const auto [in, out] = dense_widths(modules_[index]);
    const auto later = modules_.subspan(index + 1);
    // A classifier takes the whole image, whereas a vision transformer's layers take each patch.
    if (std::exchange(is_image_, false) && std::ranges::none_of(later, is_convolution) &&
        std::ranges::none_of(modules_, is_attention))
      positions_ = 1;
    // `generate` needs the logits of the last token alone.
    if (model_->is_generating && std::ranges::none_of(later, is_dense)) positions_ = 1;
    width_ = out;
    add_tensor(1, positions_ * in);
  }

  void shrink_to(double positions, bool keeps_indices) {
    const double input = elements();
    positions_ = std::max(positions, 1.0);
    add_tensor(keeps_indices ? 1 + 8 / model_->element_bytes : 1, input);
  }

  void add_resampling(const ModuleFacts& module) {
    if (hidden_stride_ == 1)
      shrink_to(module.positions.value_or(positions_ / module.stride), holds_any(module.classes, {"MaxPool"}));
  }

  void add_function(std::size_t index) {
    const ModuleFacts& module = modules_[index];
    double residuals = 0;
    double copies = saved_by_function(module);
    double width = width_;
    // Outside a Sequential it may be defined anywhere. It then belongs to the widest layer beside it, and if that has a
    // twin, the two are a gate whose product is kept too.
    if (copies > 0 && !parse_integer(module.name.substr(module.name.rfind('.') + 1))) {
      std::vector<double> widths;
      const std::size_t first = index - std::min(index, kNeighbours);
      residuals = 3 * elements() * model_->element_bytes;
      for (const ModuleFacts& other : modules_.subspan(first, std::min(2 * kNeighbours, modules_.size() - first))) {
        if (is_dense(other) && parent_of_layer(other.name) == parent_of_layer(module.name))
          widths.push_back(dense_widths(other).second);
      }
      if (!widths.empty()) width = std::ranges::max(widths);
      if (std::ranges::count(widths, width) == 2) ++copies;
    }
    if (module.dropout > 0) copies = model_->on_gpu ? 1 : 1.5;  // a mask, and often the result beside the input
    const double bytes = positions_ * width * model_->element_bytes;
    if (keeps_) blocks_.back().kept += copies * bytes;
    blocks_.back().forward = std::max(blocks_.back().forward, (1 + copies) * bytes + residuals);
  }

  // Fused kernels keep no scores, but the CPU's has no dropout.
  void add_attention(const ModuleFacts& module) {
    BlockSize& block = blocks_.back();
    if (keeps_) block.kept += elements() * model_->element_bytes;
    if (!model_->has_eager_attention && (model_->on_gpu || module.dropout == 0)) return;
    const double scores = module.heads * positions_ * positions_ * 4;
    if (keeps_) block.kept += (module.dropout > 0 ? 3 : 1) * scores;
    block.backward = std::max(block.backward, 2 * scores);
    block.forward = std::max(block.forward, 3 * scores);
  }

  const ModelShape* model_;
  std::span<const ModuleFacts> modules_;
  std::vector<BlockSize> blocks_;
  double positions_ = 1;
  double width_ = 1;
  double hidden_stride_ = 1;
  bool is_image_ = false;
  bool keeps_ = false;  // nothing is saved before the first layer that is trained
};

}  // namespace

std::string block_of_layer(const std::string& name) {
  for (std::string_view rest = name; !rest.empty();) {
    if (parse_integer(take_until(rest, '.'))) return name.substr(0, name.size() - rest.size() - (rest.empty() ? 0 : 1));
  }
  return name;
}

std::vector<BlockSize> estimate_blocks(const ModelShape& model) {
  return model.input.size() < 2 ? std::vector<BlockSize>() : ShapeFlow(model).run();
}

}  // namespace laptime::inline analysis::inline variables
