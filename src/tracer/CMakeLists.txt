laptime_part(tracer
  SOURCES board.cpp buffer_pool.cpp call_stack.cpp options.cpp scribe.cpp ticks.cpp tracer.cpp track.cpp
  USES laptime_recording)
