laptime_part(laps SOURCES descendants.cpp lap_counting.cpp meter.cpp recorder.cpp session.cpp USES laptime_monitor_link laptime_sensors)
