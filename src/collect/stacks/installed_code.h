#pragma once

#include <set>

#include "collect/sampler/stack_table.h"
#include "collect/stacks/python_process.h"

namespace laptime::inline collect::inline stacks {

// Tells installed code from the user's by where its file lies, since another interpreter can't be asked for its paths.
class InstalledCode {
 public:
  // Adds the folder that the file was installed into, if it was.
  void examine(const PythonProcess& process, const std::string& file, CodeFolders& folders);

 private:
  std::set<std::string> examined_;
};

}  // namespace laptime::inline collect::inline stacks
