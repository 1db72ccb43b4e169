laptime_part(advice USES laptime_analysis laptime_bench)
