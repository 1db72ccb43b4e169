laptime_part(sensors
  SOURCES amd_gpu.cpp amd_smi.cpp background_sensor.cpp cgroup.cpp cgroup_sensor.cpp cpu_energy_sensor.cpp
          energy_meter.cpp gpu_sensor.cpp group_columns.cpp group_memory.cpp inventory.cpp limits.cpp nvidia_gpu.cpp nvidia_selection.cpp
          nvml.cpp proc_files.cpp process.cpp process_group.cpp process_tree.cpp system_sensor.cpp thread_state.cpp tree_sensor.cpp
          ending.cpp new_processes.cpp symptoms.cpp user_sensor.cpp
  USES laptime_recording Nvml::Header)
