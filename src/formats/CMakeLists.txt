laptime_part(formats
  SOURCES csv.cpp input_stream.cpp json_cursor.cpp otf2_library.cpp output_file.cpp saved_text.cpp text_table.cpp
  USES laptime_recording)
