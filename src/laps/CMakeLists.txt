laptime_part(laps SOURCES descendants.cpp meter.cpp recorder.cpp session.cpp USES laptime_monitor_link laptime_sensors)
