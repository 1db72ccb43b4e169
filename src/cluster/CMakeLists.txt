laptime_part(cluster USES laptime_formats laptime_laps)
