laptime_part(exporters USES laptime_views)
