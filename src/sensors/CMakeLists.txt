laptime_part(sensors USES laptime_recording Nvml::Header)
