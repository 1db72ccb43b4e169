laptime_part(views USES laptime_advice)
