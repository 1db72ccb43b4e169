laptime_part(ptx USES laptime_base)
