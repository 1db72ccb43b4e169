add_executable(laptime-run main.cpp signal_relay.cpp supervisor.cpp words.cpp)
target_link_libraries(laptime-run PRIVATE laptime_laps laptime_views)
