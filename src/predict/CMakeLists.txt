laptime_part(predict
  SOURCES data_sheets.cpp gpu.cpp operation.cpp predictor.cpp formula.cpp kernel_formula.cpp tiling.cpp features.cpp model.cpp
          measurement.cpp fitting.cpp learning.cpp evaluation.cpp
          lowered_log.cpp lowering.cpp workload.cpp recorded_work.cpp forecast.cpp
  USES laptime_analysis laptime_forest laptime_ptx)
