laptime_part(views
  SOURCES bench_view.cpp calls_view.cpp catalog_view.cpp cell_footers.cpp charts.cpp comparison_json.cpp
          comparison_view.cpp counts_view.cpp diff_view.cpp findings_view.cpp footer.cpp job_json.cpp job_text.cpp
          lap_rows.cpp learning_view.cpp markup.cpp measure_columns.cpp model_json.cpp model_view.cpp named_tree.cpp
          open_recording.cpp prediction_chart.cpp prediction_json.cpp prediction_view.cpp profile_view.cpp
          ranks_chart.cpp ranks_view.cpp report_json.cpp report_text.cpp roofline_view.cpp sparkline.cpp survey_view.cpp
          timeline_view.cpp
  USES laptime_advice)
