file(GLOB rules CONFIGURE_DEPENDS rules/*.cpp)
laptime_part(advice
  SOURCES advise.cpp finding.cpp reruns.cpp rules.cpp scene.cpp ${rules}
  USES laptime_analysis laptime_bench)
