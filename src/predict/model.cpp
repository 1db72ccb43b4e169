#include "predict/model.h"

#include <algorithm>
#include <cmath>

namespace laptime::predict {
namespace {

// A size may be half the least or twice the most that was measured.
constexpr float kSizeMargin = 1;

Estimate around(double value, const Spread& spread, Basis basis) {
  return {value, value * std::exp(spread.low), value * std::exp(spread.high), basis};
}

// Empty where the measurements say nothing of this operation.
std::optional<double> factor_of(const Correction& correction, const Operation& op, const Gpu& gpu,
                                const Constants& constants, const Physics& asked) {
  const auto& [low, high] = correction.envelope;
  const auto within = [&](double value, std::size_t feature) {
    return std::clamp<double>(value, low[feature], high[feature]);
  };
  // The formula alone takes it from the conditions that were measured to those that are asked for.
  Operation measured = op;
  measured.conditions = {within(op.conditions.core_clock, Features::kCoreClock),
                         within(op.conditions.memory_clock, Features::kMemoryClock),
                         within(op.conditions.eager ? 1 : 0, Features::kEager) > 0};
  const Physics seen = measured.conditions == op.conditions ? asked : physics(measured, gpu, constants);
  // Where the host's time hid the kernel's, the kernel was not measured.
  if (measured.conditions.eager && !op.conditions.eager && seen.running < seen.time / 2) return std::nullopt;

  const Features features(measured, gpu, seen);
  for (std::size_t size = 0; size < Features::kSizes; ++size) {
    if (features.all()[size] < low[size] - kSizeMargin || features.all()[size] > high[size] + kSizeMargin)
      return std::nullopt;
  }
  return std::exp(correction.forest.predict(features.all()));
}

Estimate corrected(const Predictor& predictor, const Operation& op, const Gpu& gpu, Target target) {
  const Physics asked = physics(op, gpu, predictor.constants);
  const double formula = asked.of(target);
  const auto factor = [&](const Correction& correction) {
    return factor_of(correction, op, gpu, predictor.constants, asked);
  };
  for (const Correction& own : predictor.own) {
    if (const auto found = own.gpu == gpu.name ? factor(own) : std::nullopt)
      return around(formula * *found, own.spread, Basis::kThisGpu);
  }
  // GPUs of one family run the same kernels.
  double log_sum = 0;
  int relatives = 0;
  for (const Correction& own : predictor.own) {
    if (const auto found = own.family == gpu.family ? factor(own) : std::nullopt) {
      log_sum += std::log(*found);
      ++relatives;
    }
  }
  const Spread& spread = predictor.general ? predictor.general->spread : predictor.formula_spread;
  if (relatives > 0) return around(formula * std::exp(log_sum / relatives), spread, Basis::kOtherGpus);
  if (const auto found = predictor.general ? factor(*predictor.general) : std::nullopt)
    return around(formula * *found, spread, Basis::kOtherGpus);
  return around(formula, predictor.formula_spread, Basis::kFormula);
}

// Of the formula that a kind has.
Kind formula_of(Kind kind) {
  if (kind == Kind::kConvolution) return Kind::kMatmul;
  return kind == Kind::kAttentionBackward ? Kind::kAttention : kind;
}

}  // namespace

Subject Subject::of(const Operation& op, Target target) {
  if (op.kind == Kind::kKernel) return {target, op.kind, DataType::kFp32};
  const DataType type = op.type == DataType::kFp16 ? DataType::kBf16 : op.type;
  if (op.uses_matrix_units()) return {target, op.kind, type};
  return {target, Kind::kElementwise, type == DataType::kTf32 ? DataType::kFp32 : type};
}

const std::pair<const Subject, Predictor>* Model::nearest(const Subject& subject) const {
  const auto likeness = [&](const std::pair<const Subject, Predictor>& entry) {
    const Subject& other = entry.first;
    return std::tuple(other.target == subject.target, formula_of(other.kind) == formula_of(subject.kind),
                      (other.type >= DataType::kTf32) == (subject.type >= DataType::kTf32), other.type == subject.type,
                      other.kind == subject.kind);
  };
  const auto best = std::ranges::max_element(predictors, {}, likeness);
  if (best == predictors.end() || best->first.target != subject.target) return nullptr;
  // Power has one formula for all kinds.
  return subject.target == Target::kPower || std::get<1>(likeness(*best)) ? &*best : nullptr;
}

Estimate Model::estimate(const Operation& op, const Gpu& gpu, Target target) const {
  static const Predictor kUntaught;
  const Subject subject = Subject::of(op, target);
  const auto* entry = nearest(subject);
  const Predictor& predictor = entry != nullptr ? entry->second : kUntaught;
  Estimate result =
      entry != nullptr && entry->first == subject
          ? corrected(predictor, op, gpu, target)
          : around(physics(op, gpu, predictor.constants).of(target), predictor.formula_spread, Basis::kFormula);
  if (target == Target::kPower && result.basis != Basis::kThisGpu) {
    result.value = std::min(result.value, gpu.tdp_w);
    result.low = std::min(result.low, result.value);
    result.high = std::min(result.high, gpu.tdp_w);
  }
  return result;
}

void Model::overlay(Model other) {
  other.predictors.merge(predictors);
  predictors = std::move(other.predictors);
  for (std::string& credit : other.credits) {
    if (std::ranges::count(credits, credit) == 0) credits.push_back(std::move(credit));
  }
}

}  // namespace laptime::predict
