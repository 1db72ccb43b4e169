#include "sensors/inventory.h"

#include <utility>

namespace laptime {

void Inventory::available(const std::string& topic, const std::string& detail) {
  add({topic, Note::State::kAvailable, detail, ""});
}

void Inventory::missing(const std::string& topic, const std::string& detail, const std::string& remedy) {
  add({topic, Note::State::kMissing, detail, remedy});
}

void Inventory::fault(const std::string& topic, const std::string& detail, const std::string& remedy) {
  add({topic, Note::State::kFault, detail, remedy});
}

void Inventory::add(Note note) {
  const std::scoped_lock lock(mutex_);
  if (said_.insert(note.topic + '\n' + note.detail).second) notes_.push_back(std::move(note));
}

void Inventory::add_gpu(GpuInfo gpu) {
  const std::scoped_lock lock(mutex_);
  gpus_.push_back(std::move(gpu));
}

std::vector<Note> Inventory::take_notes() {
  const std::scoped_lock lock(mutex_);
  return std::exchange(notes_, {});
}

std::vector<GpuInfo> Inventory::take_gpus() {
  const std::scoped_lock lock(mutex_);
  return std::exchange(gpus_, {});
}

}  // namespace laptime
