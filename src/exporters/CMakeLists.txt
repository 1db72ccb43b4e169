laptime_part(exporters
  SOURCES jumper_export.cpp jumper_report.cpp otf2_export.cpp perfetto_export.cpp speedscope_export.cpp
          tensorboard_export.cpp xprof_names.cpp
  USES laptime_views)
