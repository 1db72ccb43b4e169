#include "recording/stream.h"

#include <fmt/format.h>

#include <algorithm>
#include <set>

#include "base/error.h"
#include "base/file.h"
#include "base/parallel.h"
#include "recording/chunk.h"
#include "recording/folder.h"
#include "recording/tables.h"
#include "recording/varint.h"

namespace laptime {
namespace {

constexpr std::size_t kLeastBytesPerThread = std::size_t{16} << 20;

// What a stretch of the file holds.
struct Scan {
  std::vector<std::string_view> definitions;
  std::map<std::uint64_t, std::vector<Block>> blocks;  // by schema id
  std::int64_t unreadable = 0;
  Damage damage;
  std::size_t end = 0;
};

Scan scan(std::string_view file, std::size_t from, std::size_t to) {
  Scan result;
  ChunkScanner scanner(file, from, to);
  while (const auto payload = scanner.next()) {
    if (static_cast<ChunkKind>(payload->front()) != ChunkKind::kBlock) {
      result.definitions.push_back(*payload);
      continue;
    }
    ByteCursor cursor(payload->substr(1));
    const std::uint64_t id = cursor.varint();
    if (const auto block = Block::parse(cursor.rest())) {
      result.blocks[id].push_back(*block);
    } else {
      ++result.unreadable;
    }
  }
  result.damage = scanner.damage();
  result.end = scanner.position();
  return result;
}

// Checksums are most of the time that opening takes, so a large file is split among threads. Each guesses where its
// first chunk starts, and a wrong guess is scanned again.
std::vector<Scan> scan_in_parallel(std::string_view file) {
  const std::size_t parts = threads_for(file.size() / kLeastBytesPerThread);
  std::vector<std::size_t> starts{std::min(kFileHeaderSize, file.size())};
  for (std::size_t part = 1; part < parts; ++part) starts.push_back(find_chunk(file, file.size() / parts * part));
  starts.push_back(file.size());

  std::vector<Scan> scans =
      in_parallel(parts, [&](std::size_t part) { return scan(file, starts[part], starts[part + 1]); });
  for (std::size_t part = 1; part < parts; ++part) {
    if (const std::size_t reached = scans[part - 1].end; reached != starts[part])
      scans[part] = scan(file, reached, starts[part + 1]);
  }
  return scans;
}

void count(Losses& lost, const char* what, std::int64_t amount) {
  if (amount > 0) lost[what] += amount;
}

}  // namespace

Stream::Stream(const std::string& path, Losses& lost) : name_(path.substr(path.rfind('/') + 1)), file_(path) {
  const std::string_view file = file_.bytes();
  const auto version = file_version(file);
  if (version > kFormatVersion) {
    throw Error(
        Error::Kind::kInvalid,
        fmt::format("{} has recording format version {}, but laptime {} reads up to version {}; upgrade laptime", path,
                    version.value_or(0), LAPTIME_VERSION, kFormatVersion));
  }
  count(lost, "damaged_headers", version ? 0 : 1);
  has_gaps_ = path_exists(path + std::string(kFailureSuffix));
  count(lost, "write_failures", has_gaps_ ? 1 : 0);

  std::vector<Scan> scans = scan_in_parallel(file);
  for (const Scan& part : scans) {
    for (const std::string_view payload : part.definitions) count(lost, "unreadable_chunks", define(payload) ? 0 : 1);
    count(lost, "unreadable_chunks", part.unreadable);
    count(lost, "damaged_chunks", part.damage.places);
    count(lost, "damaged_bytes", part.damage.bytes);
    cut_bytes_ += part.damage.cut_bytes;
    has_gaps_ |= part.damage.places > 0;
  }
  for (Scan& part : scans) {
    for (auto& [id, blocks] : part.blocks) count(lost, "unreadable_chunks", adopt(id, std::move(blocks)));
  }
  // A table with several schemas was gathered schema by schema.
  for (auto& [table, blocks] : tables_) {
    if (!std::ranges::is_sorted(blocks, {}, &Block::data)) std::ranges::sort(blocks, {}, &Block::data);
  }
}

bool Stream::define(std::string_view payload) {
  const auto kind = static_cast<ChunkKind>(payload.front());
  if (kind == ChunkKind::kWriter) {
    auto writer = decode_writer(payload.substr(1));
    if (writer) writer_ = std::move(*writer);
    return writer.has_value();
  }
  auto schema = kind == ChunkKind::kSchema ? decode_schema(payload.substr(1)) : std::nullopt;
  if (schema) schemas_.try_emplace(schema->id, std::move(schema->schema));
  return schema.has_value();
}

std::int64_t Stream::adopt(std::uint64_t schema_id, std::vector<Block> blocks) {
  const auto found = schemas_.find(schema_id);
  if (found == schemas_.end()) return std::ssize(blocks);
  const Schema& schema = found->second;
  const auto oversized =
      std::erase_if(blocks, [&](const Block& b) { return b.rows * schema.columns.size() > kMostValues; });
  for (Block& block : blocks) block.schema = &schema;
  if (std::vector<Block>& table = tables_[schema.table]; table.empty()) {
    table = std::move(blocks);
    table.shrink_to_fit();
  } else {
    table.insert(table.end(), blocks.begin(), blocks.end());
  }
  return static_cast<std::int64_t>(oversized);
}

std::span<const Block> Stream::blocks(std::string_view table) const {
  const auto found = tables_.find(table);
  return found != tables_.end() ? found->second : std::span<const Block>();
}

std::vector<Column> Stream::columns(std::string_view table) const {
  std::vector<Column> columns;
  std::set<std::string_view> seen;
  for (const auto& [id, schema] : schemas_) {
    if (schema.table != table) continue;
    for (const Column& column : schema.columns) {
      if (seen.insert(column.name).second) columns.push_back(column);
    }
  }
  return columns;
}

bool Stream::has_column(std::string_view table, std::string_view column) const {
  return std::ranges::any_of(
      schemas_, [&](const auto& entry) { return entry.second.table == table && entry.second.find(column); });
}

Nanos Stream::latest() const {
  Nanos latest = writer_.monotonic_anchor;
  for (const auto& [table, blocks] : tables_) {
    if (!blocks.empty()) latest = std::max(latest, blocks.back().latest);
  }
  return latest;
}

bool Stream::closed() const { return !blocks(tables::closed().table).empty(); }

}  // namespace laptime
