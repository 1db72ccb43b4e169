laptime_part(views
  SOURCES model_json.cpp model_view.cpp named_tree.cpp profile_view.cpp sampled_lanes.cpp symbol_names.cpp
          calls_view.cpp catalog.cpp counts_view.cpp survey_view.cpp diff_view.cpp footer.cpp lap_rows.cpp markup.cpp
          report_json.cpp report_text.cpp timeline_view.cpp
          job_json.cpp job_text.cpp measure_columns.cpp ranks_chart.cpp ranks_view.cpp
          learning_view.cpp prediction_chart.cpp prediction_json.cpp prediction_view.cpp
          bench_view.cpp charts.cpp comparison_json.cpp comparison_view.cpp roofline_view.cpp findings_view.cpp
  USES laptime_advice)
