include(FindPackageHandleStandardArgs)

# The body of a find module for a library that is used through its headers alone.
macro(find_header_library package header target)
  find_path(${package}_INCLUDE_DIR ${header} ${ARGN})
  find_package_handle_standard_args(${package} REQUIRED_VARS ${package}_INCLUDE_DIR)
  if(${package}_FOUND AND NOT TARGET ${target})
    add_library(${target} INTERFACE IMPORTED)
    target_include_directories(${target} INTERFACE ${${package}_INCLUDE_DIR})
  endif()
endmacro()
