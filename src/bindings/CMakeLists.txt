find_package(nanobind CONFIG REQUIRED)
file(GLOB sources CONFIGURE_DEPENDS *.cpp)
nanobind_add_module(_core NB_SUPPRESS_WARNINGS ${sources})
target_link_libraries(_core PRIVATE laptime_python laptime_stacks laptime_cluster laptime_bench laptime_tools laptime_isolate laptime_precision laptime_public_counters)
laptime_unite(_core)
laptime_export_only(_core PyInit__core)
install(TARGETS _core LIBRARY DESTINATION laptime)
# These lie beside the package, so that loading them does not load it.
install(DIRECTORY ${PROJECT_SOURCE_DIR}/python/site/ DESTINATION . PATTERN __pycache__ EXCLUDE)
# nanobind asks for small code, but a read of counters is timed in nanoseconds.
set_source_files_properties(counters.cpp PROPERTIES COMPILE_OPTIONS -O2)
if(LAPTIME_HAS_STATIC_LIBSTDCXX AND NOT LAPTIME_SANITIZERS)
  set_source_files_properties(operator_new.cpp PROPERTIES COMPILE_DEFINITIONS LAPTIME_OWN_LIBSTDCXX COMPILE_OPTIONS -O2)
endif()
