laptime_part(analysis
  SOURCES catalog.cpp death.cpp frames.cpp host_samples.cpp lap_rows.cpp laps.cpp report_json.cpp report_text.cpp series.cpp
          summary.cpp
  USES laptime_recording)
