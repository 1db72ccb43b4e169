laptime_part(importers
  SOURCES framework_trace.cpp imported.cpp jumper_2024.cpp jumper_files.cpp jumper_import.cpp kineto_events.cpp
          kineto_import.cpp live_trace.cpp otf2_definitions.cpp otf2_import.cpp otf2_metrics.cpp pool_work.cpp
          rocprof_import.cpp xplane_import.cpp
  USES laptime_counting laptime_formats)
