#include "predict/model.h"

#include <algorithm>
#include <cmath>

namespace laptime::predict {
namespace {

// A size may be half the least or twice the most that was measured.
constexpr float kSizeMargin = 1;
// Squared distances of traits. The formula has a vote of its own, as if it were a family that far off.
constexpr double kNearDistance = 0.5;
constexpr double kFormulaDistance = 2;
constexpr double kAgreement = 0.15;

Estimate around(double value, const Spread& spread, Basis basis) {
  return {value, value * std::exp(spread.low), value * std::exp(spread.high), basis};
}

// Empty where the measurements say nothing of this operation.
std::optional<double> log_factor_of(const Correction& correction, const Operation& op, const Gpu& gpu,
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
  return correction.forest.predict(features.all());
}

struct Vote {
  double value;
  double weight;
};

double weight_at(double squared_distance) { return 1 / (kNearDistance + squared_distance); }

double squared_distance(const Traits& one, const Traits& other) {
  double sum = 0;
  for (std::size_t trait = 0; trait < one.size(); ++trait) sum += std::pow(one[trait] - other[trait], 2);
  return sum;
}

// A weighted mean in which a vote far from the others counts less: it is one family's quirk.
double consensus(std::span<const Vote> votes) {
  double mean = 0;
  for (int round = 0; round < 4; ++round) {
    double sum = 0;
    double weights = 0;
    for (const auto& [value, weight] : votes) {
      const double damped = weight / std::hypot(value - mean, kAgreement);
      sum += damped * value;
      weights += damped;
    }
    mean = sum / weights;
  }
  return mean;
}

// Of the formula that a kind has.
Kind formula_of(Kind kind) {
  if (kind == Kind::kConvolution) return Kind::kMatmul;
  return kind == Kind::kAttentionBackward ? Kind::kAttention : kind;
}

}  // namespace

Traits traits_of(const Gpu& gpu, DataType type) {
  return {gpu.is_amd() ? 1.5 : 0, std::log2(gpu.process_nm), 0.7 * std::log2(sm_width(gpu, type)),
          std::log2(hunger(gpu, type))};
}

Estimate Predictor::estimate(const Operation& op, const Gpu& gpu, Target target) const {
  const Physics asked = physics(op, gpu, constants);
  const auto log_factor = [&](const Correction& correction) {
    return log_factor_of(correction, op, gpu, constants, asked);
  };
  const auto corrected = [&](double logarithm, const Spread& spread, Basis basis) {
    return around(asked.of(target) * std::exp(logarithm), spread, basis);
  };
  for (const Correction& one : own) {
    if (const auto found = one.gpu == gpu.name ? log_factor(one) : std::nullopt)
      return corrected(*found, one.spread, Basis::kThisGpu);
  }
  // GPUs of one family run the same kernels.
  std::vector<Vote> votes;
  for (const Correction& one : own) {
    if (const auto found = one.family == gpu.family && target == Target::kTime ? log_factor(one) : std::nullopt)
      votes.push_back({*found, 1});
  }
  if (!votes.empty()) return corrected(consensus(votes), unseen_spread, Basis::kOtherGpus);
  const Traits traits = traits_of(gpu, op.type);
  for (const Correction& family : families) {
    if (const auto found = log_factor(family))
      votes.push_back({*found, weight_at(squared_distance(traits, family.traits))});
  }
  if (votes.empty()) return corrected(0, formula_spread, Basis::kFormula);
  votes.push_back({0, weight_at(kFormulaDistance)});
  return corrected(consensus(votes), unseen_spread, Basis::kOtherGpus);
}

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
          ? predictor.estimate(op, gpu, target)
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
