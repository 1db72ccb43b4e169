laptime_part(formats
  SOURCES csv.cpp jumper_2024.cpp jumper_export.cpp jumper_files.cpp jumper_import.cpp jumper_report.cpp
          framework_trace.cpp imported.cpp input_stream.cpp json_cursor.cpp kineto_events.cpp kineto_import.cpp
          live_trace.cpp pool_work.cpp rocprof_import.cpp xplane_import.cpp
          otf2_definitions.cpp otf2_export.cpp otf2_import.cpp otf2_library.cpp otf2_metrics.cpp output_file.cpp
          perfetto_export.cpp speedscope_export.cpp tensorboard_export.cpp text_table.cpp
          gpu_table.cpp model_file.cpp operation_table.cpp
          bench_file.cpp nccl_lines.cpp nccl_log.cpp sweep_file.cpp
  USES laptime_views)
