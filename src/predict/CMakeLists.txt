laptime_part(predict
  SOURCES data_sheets.cpp evaluation.cpp features.cpp fitting.cpp forecast.cpp formula.cpp gpu.cpp gpu_table.cpp
          kernel_formula.cpp learning.cpp lowered_log.cpp lowering.cpp measurement.cpp model.cpp model_file.cpp
          operation.cpp operation_table.cpp predictor.cpp recorded_work.cpp tiling.cpp workload.cpp
  USES laptime_analysis laptime_forest laptime_formats laptime_ptx)
