#include "bench/ceilings.h"

#include "bench/machine.h"

namespace laptime::bench {
namespace {

const Keys kTopKeys{"threads", "peak_flops", "bandwidth_bytes_per_s", "cache_bytes"};

Json empty_scope(const Json& point) {
  const Json levels{{"l1", nullptr}, {"l2", nullptr}, {"l3", nullptr}, {kMemory, nullptr}};
  return {{"name", field(point, "scope")},
          {"device", field(point, "device")},
          {"threads", field(point, "threads")},
          {"peak_flops", {{"fp64", nullptr}, {"fp32", nullptr}, {"bf16", nullptr}, {"fp16", nullptr}}},
          {"bandwidth_bytes_per_s", levels},
          {"latency_s", levels},
          {"cache_bytes", Json::object()}};
}

Json scope_of(const Group& points) {
  Json scope = empty_scope(*points.front());
  for (const Json* point : points) {
    const auto* kind = std::ranges::find(kCeilingKinds, text_at(*point, "measure"), &CeilingKind::measure);
    const std::optional<double> value = number_at(*point, "value");
    if (kind == kCeilingKinds.end() || !is_ok(*point) || !value) continue;
    const std::string of = text_at(*point, "of");
    const double before = number_at(scope[kind->key], of).value_or(*value);
    scope[kind->key][of] = kind->measure == kLatency ? std::min(before, *value) : std::max(before, *value);
    if (number_at(*point, "cache_bytes")) scope["cache_bytes"][of] = field(*point, "cache_bytes");
  }
  return scope;
}

}  // namespace

void add_ceilings(Json& result) {
  Json top = empty_scope({});
  Json latency = top["latency_s"];
  Json others = Json::array();
  for (const Group& points : group_by(list_at(result, "points"), {"scope"})) {
    Json scope = scope_of(points);
    if (text_at(scope, "name") == kOneCore) latency = scope["latency_s"];
    if (text_at(scope, "name") == kAllCores) {
      top = std::move(scope);
    } else {
      others.push_back(std::move(scope));
    }
  }
  result.update(pick(top, kTopKeys));
  result["latency_s"] = latency;
  result["scopes"] = others;
}

std::vector<Json> scopes_of(const Json& result) {
  std::vector<Json> scopes(1, pick(result, kTopKeys));
  scopes.front()["name"] = kAllCores;
  std::ranges::copy(list_at(result, "scopes"), std::back_inserter(scopes));
  return scopes;
}

}  // namespace laptime::bench
