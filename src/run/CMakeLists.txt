add_executable(laptime-run main.cpp signal_relay.cpp supervisor.cpp words.cpp)
target_link_libraries(laptime-run PRIVATE laptime_laps laptime_views)

add_executable(laptime-command command.cpp)
target_link_libraries(laptime-command PRIVATE laptime_options)
set_target_properties(laptime-command PROPERTIES OUTPUT_NAME laptime)
