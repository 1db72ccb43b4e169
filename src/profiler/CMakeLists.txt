laptime_part(profiler
  SOURCES alarm.cpp board.cpp elf_symbols.cpp own_memory.cpp profile.cpp profile_file.cpp sample_signal.cpp sampler.cpp span_sink.cpp
          stack_table.cpp symbolizer.cpp torch_abi.cpp torch_operators.cpp
  USES laptime_counting laptime_recording)
