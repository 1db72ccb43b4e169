laptime_part(marshal SOURCES copy.cpp received_parcel.cpp shipment.cpp USES laptime_sensors)

add_executable(laptime-keeper keeper.cpp)
target_link_libraries(laptime-keeper PRIVATE laptime_base)
