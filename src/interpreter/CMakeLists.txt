laptime_part(interpreter
  SOURCES describe.cpp frames.cpp hooks_monitoring.cpp hooks_profile.cpp layer_ranges.cpp module_names.cpp
          python_stacks.cpp traced_process.cpp
  USES laptime_laps Python::Module)
