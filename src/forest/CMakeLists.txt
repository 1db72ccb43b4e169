laptime_part(forest SOURCES forest.cpp packing.cpp training.cpp tree_grower.cpp USES laptime_base ZLIB::ZLIB)
