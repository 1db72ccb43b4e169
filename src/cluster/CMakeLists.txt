laptime_part(cluster
  SOURCES courier.cpp messages.cpp outpost.cpp parcels.cpp ray_tasks.cpp slurm_tasks.cpp
  USES laptime_formats laptime_laps)
