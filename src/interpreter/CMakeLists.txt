laptime_part(interpreter USES laptime_laps Python::Module)
