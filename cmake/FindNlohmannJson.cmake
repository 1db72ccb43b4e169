# The PyPI package has the headers but no CMake configuration.
include(HeaderLibrary)
find_header_library(NlohmannJson nlohmann/json.hpp NlohmannJson::NlohmannJson)
