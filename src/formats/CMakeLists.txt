laptime_part(formats
  SOURCES csv.cpp jumper_2024.cpp jumper_export.cpp jumper_files.cpp jumper_import.cpp jumper_report.cpp
          text_table.cpp
  USES laptime_views)
