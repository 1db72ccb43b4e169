laptime_part(ptx
  SOURCES lexer.cpp module.cpp parser.cpp
          cost.cpp definitions.cpp flow.cpp opcode.cpp program.cpp rewrite.cpp slice.cpp
          arithmetic.cpp frame_memory.cpp scalar.cpp splitter.cpp state.cpp step.cpp trial.cpp value.cpp walker.cpp
          analyse.cpp footprint.cpp hints.cpp launch.cpp loop_shape.cpp rarity.cpp
  USES laptime_base)
