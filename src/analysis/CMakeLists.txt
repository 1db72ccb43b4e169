laptime_part(analysis
  SOURCES attribution.cpp device_use.cpp intervals.cpp model_summary.cpp operator_cost.cpp operator_counts.cpp
          operator_inputs.cpp sample_places.cpp sample_summary.cpp steps.cpp
          call_log.cpp call_summary.cpp lap_lanes.cpp readings.cpp
          balance.cpp cluster_work.cpp communication.cpp job.cpp job_total.cpp rank_activity.cpp
          rank_lanes.cpp rank_map.cpp
          cells.cpp death.cpp decimation.cpp diff.cpp frames.cpp host_samples.cpp laps.cpp metrics.cpp series.cpp
          summary.cpp time_axis.cpp timeline.cpp
  USES laptime_counting laptime_recording)
