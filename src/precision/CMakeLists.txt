laptime_part(precision SOURCES search.cpp)
