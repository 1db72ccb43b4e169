# The tool library links nothing of ROCm's. counter_config.h marks the SDK's interface 1.0.
include(HeaderLibrary)
find_header_library(RocprofilerSdk rocprofiler-sdk/counter_config.h RocprofilerSdk::Headers
                    HINTS ENV ROCM_PATH ENV ROCM_HOME PATHS /opt/rocm PATH_SUFFIXES include)
if(RocprofilerSdk_FOUND)
  target_compile_definitions(RocprofilerSdk::Headers INTERFACE __HIP_PLATFORM_AMD__)
endif()
