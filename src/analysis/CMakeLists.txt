laptime_part(analysis
  SOURCES attribution.cpp balance.cpp call_log.cpp call_summary.cpp catalog.cpp cells.cpp cluster_work.cpp
          communication.cpp core_use.cpp death.cpp decimation.cpp device_use.cpp diff.cpp frames.cpp host_samples.cpp
          intervals.cpp job.cpp job_total.cpp lap_lanes.cpp laps.cpp metrics.cpp model_summary.cpp operator_cost.cpp
          operator_counts.cpp operator_inputs.cpp profiles.cpp rank_activity.cpp rank_lanes.cpp rank_map.cpp readings.cpp
          sample_places.cpp sample_summary.cpp sampled_lanes.cpp series.cpp steps.cpp summary.cpp symbol_names.cpp
          time_axis.cpp timeline.cpp
  USES laptime_counting laptime_recording)
