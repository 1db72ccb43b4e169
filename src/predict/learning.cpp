#include "predict/learning.h"

#include <algorithm>
#include <cmath>
#include <ranges>

#include "base/parallel.h"
#include "base/statistics.h"
#include "forest/training.h"
#include "predict/fitting.h"

namespace laptime::predict {
namespace {

constexpr std::size_t kGeneralRows = 24'000;
constexpr std::size_t kCalibrationRows = 12'000;
// Up to here all folds are tried, and both kinds of forest.
constexpr std::size_t kFewRows = 6000;
constexpr std::size_t kFolds = 5;
// No measurement repeats more exactly.
constexpr double kLeastSpread = 0.005;

using Errors = std::vector<double>;  // logarithms of measured over predicted

// The same factor either way: held-out GPUs are too few to say to which side the next one lies.
Spread spread_of(Errors errors) {
  for (double& error : errors) error = std::abs(error);
  const double share = std::min(1.0, 0.8 * (1 + 1 / static_cast<double>(errors.size())));
  const double width = std::max(quantile(std::move(errors), share), kLeastSpread);
  return {-width, width};
}

double mean_relative_error(const Errors& errors) {
  double sum = 0;
  for (const double error : errors) sum += std::abs(std::exp(-error) - 1);
  return sum / static_cast<double>(errors.size());
}

Samples samples_of(const Rows& rows, const Constants& constants, bool general) {
  std::optional<Samples> samples;
  for (const Measurement* row : rows) {
    const Physics formula = physics(row->operation, *row->gpu, constants);
    const Features features(row->operation, *row->gpu, formula);
    const std::span<const float> values = general ? features.general() : features.all();
    if (!samples) samples.emplace(values.size());
    samples->add(values, std::log(row->value / formula.of(row->target)));
  }
  return std::move(samples).value_or(Samples(0));
}

Envelope envelope_of(const Samples& samples) {
  Envelope envelope;
  envelope.low.fill(HUGE_VALF);
  envelope.high.fill(-HUGE_VALF);
  for (std::size_t row = 0; row < samples.size(); ++row) {
    for (std::size_t feature = 0; feature < Features::kBounded; ++feature) {
      envelope.low[feature] = std::min(envelope.low[feature], samples.row(row)[feature]);
      envelope.high[feature] = std::max(envelope.high[feature], samples.row(row)[feature]);
    }
  }
  return envelope;
}

void add_errors(const Forest& forest, const Samples& samples, Errors& errors) {
  for (std::size_t row = 0; row < samples.size(); ++row)
    errors.push_back(samples.targets()[row] - forest.predict({samples.row(row), samples.features()}));
}

// Large leaves, since what differs from GPU to GPU is noise here.
Forest general_forest(const Samples& samples, std::uint64_t seed) {
  return train_extra_trees(
      samples,
      {.trees = 48, .tree = {.least_leaf_rows = 10, .most_leaves = 400, .coarse = true}, .seed = seed, .threads = 1});
}

Forest own_forest(const Samples& samples, bool boosted, std::uint64_t seed) {
  const std::size_t leaves = std::clamp<std::size_t>(samples.size() / 40, 8, 220);
  if (boosted) {
    const TreeOptions tree{.least_leaf_rows = 3, .most_leaves = leaves, .coarse = true};
    return train_boosted_trees(samples, {.trees = 240, .tree = tree, .seed = seed}, 0.1);
  }
  const TreeOptions tree{.most_leaves = 4 * leaves, .feature_share = 0.6, .coarse = true};
  return train_extra_trees(samples, {.trees = 64, .tree = tree, .seed = seed, .threads = 1});
}

Correction general_correction(const Rows& rows, const Predictor& predictor, const Constants& guess,
                              std::uint64_t seed) {
  const std::vector<Fold> folds = folds_of(rows, Unit::kFamily, 0, seed);
  std::vector<Errors> of_fold(folds.size());
  for_each_in_parallel(folds.size(), 0, [&](std::size_t index) {
    const Constants constants = fit_constants(folds[index].training, guess, seed);
    const Rows training = balanced_sample(folds[index].training, kGeneralRows / 2, seed);
    Rows held_out = balanced_sample(folds[index].held_out, kCalibrationRows / folds.size(), seed);
    // Each family has the same say.
    for (std::size_t row = 0; held_out.size() < kCalibrationRows / folds.size(); ++row)
      held_out.push_back(held_out[row]);
    add_errors(general_forest(samples_of(training, constants, true), seed), samples_of(held_out, constants, true),
               of_fold[index]);
  });
  Errors errors;
  for (const Errors& more : of_fold) errors.insert(errors.end(), more.begin(), more.end());
  const Samples samples = samples_of(balanced_sample(rows, kGeneralRows, seed), predictor.constants, true);
  return {.rows = rows.size(),
          .envelope = envelope_of(samples),
          .spread = errors.empty() ? predictor.formula_spread : spread_of(errors),
          .forest = general_forest(samples, seed)};
}

Correction own_correction(const Rows& rows, const Constants& constants, std::uint64_t seed) {
  std::vector<Fold> folds;
  for (const Unit unit : {Unit::kKernel, Unit::kShape, Unit::kRow}) {
    if (folds.size() < kFolds) folds = folds_of(rows, unit, kFolds, seed);
  }
  const bool are_few = rows.size() <= kFewRows;
  Errors of_boosted;
  Errors of_averaged;
  for (const Fold& fold : std::span(folds).first(are_few ? folds.size() : 1)) {
    const Samples training = samples_of(fold.training, constants, false);
    const Samples held_out = samples_of(fold.held_out, constants, false);
    add_errors(own_forest(training, true, seed), held_out, of_boosted);
    if (are_few) add_errors(own_forest(training, false, seed), held_out, of_averaged);
  }
  const bool boosted = !are_few || mean_relative_error(of_boosted) < mean_relative_error(of_averaged);
  const Samples samples = samples_of(rows, constants, false);
  const Gpu& gpu = *rows.front()->gpu;
  return {gpu.name,
          gpu.family,
          rows.size(),
          envelope_of(samples),
          spread_of(boosted ? of_boosted : of_averaged),
          own_forest(samples, boosted, seed)};
}

Predictor first_predictor(const Rows& rows, const Constants& guess, const LearningOptions& options) {
  Predictor predictor{guess};
  // How wrong the formula was before it saw these rows is how wrong it will be for what was never measured.
  predictor.formula_spread =
      spread_of(samples_of(balanced_sample(rows, kCalibrationRows, options.seed), guess, true).targets());
  if (!options.for_own_gpus && !options.for_other_gpus) return predictor;
  predictor.constants = fit_constants(rows, guess, options.seed);
  if (options.for_other_gpus) predictor.general = general_correction(rows, predictor, guess, options.seed);
  return predictor;
}

}  // namespace

std::map<Subject, Rows> by_subject(const Rows& rows) {
  std::map<Subject, Rows> subjects;
  for (const Measurement* row : rows) subjects[Subject::of(row->operation, row->target)].push_back(row);
  return subjects;
}

Model learn(const Rows& all_rows, const LearningOptions& options) {
  Model model;
  if (options.base != nullptr) model.credits = options.base->credits;
  for (const auto& [subject, rows] : by_subject(all_rows)) {
    std::vector<Rows> gpus = by_gpu(rows);
    std::erase_if(gpus, [](const Rows& own) { return own.size() < kFewestRows; });
    if (gpus.empty()) continue;
    const auto* known = options.base != nullptr ? options.base->nearest(subject) : nullptr;
    Predictor& predictor = model.predictors[subject];
    if (known != nullptr && known->first == subject && (known->second.general || !known->second.own.empty())) {
      predictor = known->second;
    } else {
      predictor = first_predictor(rows, known != nullptr ? known->second.constants : Constants(), options);
    }
    if (!options.for_own_gpus) continue;
    predictor.own.insert(predictor.own.begin(), gpus.size(), {});
    for_each_in_parallel(gpus.size(), 0, [&](std::size_t gpu) {
      predictor.own[gpu] = own_correction(gpus[gpu], predictor.constants, options.seed);
    });
  }
  return model;
}

}  // namespace laptime::predict
