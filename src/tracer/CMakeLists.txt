laptime_part(tracer USES laptime_recording)
