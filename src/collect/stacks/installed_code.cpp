#include "collect/stacks/installed_code.h"

#include <filesystem>

#include "base/text.h"

namespace laptime::inline collect::inline stacks {
namespace {

namespace fs = std::filesystem;

// The innermost such folder, since site-packages lies inside the standard library's.
std::optional<fs::path> usual_folder(const fs::path& file) {
  for (fs::path folder = file.parent_path(); folder.has_relative_path(); folder = folder.parent_path()) {
    const std::string name = folder.filename();
    const bool is_standard =
        name.starts_with("python3.") && folder.parent_path().filename().native().starts_with("lib");
    if (is_standard || name == "site-packages" || name == "dist-packages") return folder;
  }
  return std::nullopt;
}

// Such as torchrun or pytest.
bool is_console_script(const PythonProcess& process, const fs::path& file) {
  const fs::path folder = file.parent_path();
  return !file.has_extension() && folder.filename() == "bin" &&
         (folder.parent_path().filename() == ".local" || path_exists(process.path_to((folder / "python3").native())));
}

// As after `pip install --target`. Each line of a RECORD begins with a path.
bool is_in_record(const std::string& folder, const std::string& path) {
  return std::ranges::any_of(list_folder(folder), [&](const std::string& name) {
    return name.ends_with(".dist-info") &&
           ("\n" + read_text(folder + "/" + name + "/RECORD").value_or("")).find("\n" + path + ",") !=
               std::string::npos;
  });
}

}  // namespace

void InstalledCode::examine(const PythonProcess& process, const std::string& file, CodeFolders& folders) {
  if (!file.starts_with('/') || !examined_.insert(file).second) return;
  const fs::path path(file);
  std::optional<fs::path> root = usual_folder(path);
  const bool is_usual = root.has_value();
  if (!root) {
    root = path.parent_path();
    while (root->has_relative_path() && path_exists(process.path_to((*root / "__init__.py").native())))
      root = root->parent_path();
  }
  const std::string folder = *root / "";
  const std::string inner = file.substr(std::min(folder.size(), file.size()));
  if (inner.starts_with("laptime/")) folders.laptime.insert(folder + "laptime/");

  // Only that package, as the user's code may lie beside it.
  const std::string installed = is_usual ? folder : folder + inner.substr(0, inner.find('/'));
  if (std::ranges::count(folders.libraries, installed) == 0 &&
      (is_usual || is_console_script(process, path) || is_in_record(process.path_to(folder), inner)))
    folders.libraries.push_back(installed);
}

}  // namespace laptime::inline collect::inline stacks
