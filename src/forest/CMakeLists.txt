laptime_part(forest USES laptime_base ZLIB::ZLIB)
