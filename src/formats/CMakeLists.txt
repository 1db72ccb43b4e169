laptime_part(formats USES laptime_recording)
