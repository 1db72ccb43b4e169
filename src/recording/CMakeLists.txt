laptime_part(recording USES laptime_base ZLIB::ZLIB)
