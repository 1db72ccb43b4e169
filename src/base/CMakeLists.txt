laptime_part(base
  SOURCES cpus.cpp error.cpp file.cpp fmt_library.cpp frame.cpp identity.cpp in_child.cpp kernel_count.cpp
          launcher.cpp mapped_file.cpp near_names.cpp proc_stat.cpp shared_memory.cpp system_root.cpp text.cpp units.cpp
  USES Fmt::Fmt NlohmannJson::NlohmannJson Threads::Threads ${CMAKE_DL_LIBS})
target_compile_definitions(laptime_base PUBLIC LAPTIME_VERSION="${PROJECT_VERSION}")
