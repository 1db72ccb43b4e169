#pragma once

#include <functional>
#include <string>
#include <system_error>

namespace laptime {

// Unfinished files and folders. Unless they are kept, they are removed when this object is destroyed, or when SIGINT,
// SIGTERM or SIGHUP ends the process. A signal that the program handles or ignores is left to it.
class Drafts {
 public:
  Drafts() = default;
  Drafts(const Drafts&) = delete;
  Drafts& operator=(const Drafts&) = delete;
  ~Drafts() { discard(); }

  // `create` makes a new file or folder and returns its path. A folder is removed with all that it holds.
  std::string add(const std::function<std::string()>& create);
  // With those above it that are missing. They are removed only if they are empty.
  std::error_code make_folders(const std::string& path);
  // No signal comes between the steps of `publish`.
  void keep(const std::function<void()>& publish = [] {});
  void discard();
};

}  // namespace laptime
