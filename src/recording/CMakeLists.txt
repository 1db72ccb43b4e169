laptime_part(recording
  SOURCES block.cpp chunk.cpp claims.cpp clock_offset.cpp clocks.cpp collectives.cpp definitions.cpp
          merge.cpp folder.cpp operator_log.cpp reader.cpp rows.cpp stream.cpp
          tables.cpp writer.cpp
  USES laptime_base ZLIB::ZLIB)
