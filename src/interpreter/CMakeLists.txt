laptime_part(interpreter
  SOURCES describe.cpp hooks_monitoring.cpp hooks_profile.cpp traced_process.cpp
  USES laptime_laps Python::Module)
