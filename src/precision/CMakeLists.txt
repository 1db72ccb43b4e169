laptime_part(precision)
