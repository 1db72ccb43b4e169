find_package(GTest CONFIG REQUIRED)
include(GoogleTest)

# Stand-ins for absent drivers, under the real libraries' names.
function(laptime_fake target name)
  add_library(${target} SHARED fakes/${target}.cpp)
  target_link_libraries(${target} PRIVATE laptime_base)
  set_target_properties(${target} PROPERTIES PREFIX "" SUFFIX "" OUTPUT_NAME ${name} CXX_VISIBILITY_PRESET default
                                             LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/fakes)
endfunction()
laptime_fake(fake_nvml libnvidia-ml.so.1)
laptime_fake(fake_amd_smi libamd_smi.so)
laptime_fake(fake_vendor_tool libvendor_tool.so)
laptime_fake(plain_sleep libplain_sleep.so)
laptime_fake(fake_pmu libfake_pmu.so)
target_link_libraries(fake_nvml PRIVATE Nvml::Header)
if(TARGET laptime-rocm)
  find_package(RocprofilerSdk MODULE REQUIRED)
  laptime_fake(fake_rocprofiler librocprofiler-sdk.so.1)
  target_link_libraries(fake_rocprofiler PRIVATE RocprofilerSdk::Headers)
endif()

find_program(NVCC nvcc REQUIRED)
add_custom_command(OUTPUT kernels.ptx DEPENDS kernels/kernels.cu
  COMMAND ${NVCC} -ptx -lineinfo -arch=compute_80 ${CMAKE_CURRENT_SOURCE_DIR}/kernels/kernels.cu -o kernels.ptx)
add_custom_target(test_kernels DEPENDS kernels.ptx)

set(is_sanitized false)
if(LAPTIME_SANITIZERS)
  set(is_sanitized true)
endif()

file(GLOB test_sources CONFIGURE_DEPENDS cpp/*.cpp)
set(tested laptime_marshal laptime_gpu_tool laptime_monitor laptime_cluster laptime_analysis laptime_forest)
if(LAPTIME_SANITIZERS STREQUAL thread)
  # The parts without threads would only add to its build.
  list(FILTER test_sources INCLUDE REGEX "(stress|tracer|marshal|forest|counters|nvidia|process)_test")
else()
  list(APPEND tested laptime_exporters laptime_precision)
endif()
add_executable(laptime_tests ${test_sources})
target_link_libraries(laptime_tests PRIVATE ${tested} GTest::gmock_main)
laptime_unite(laptime_tests)
target_compile_options(laptime_tests PRIVATE -O0)
target_compile_definitions(laptime_tests PRIVATE LAPTIME_DEFAULT_TEST_DATA="${PROJECT_SOURCE_DIR}/../shared/data"
                                                 LAPTIME_SANITIZED=${is_sanitized}
                                                 LAPTIME_TEST_PTX="${CMAKE_CURRENT_BINARY_DIR}/kernels.ptx"
                                                 LAPTIME_SMALL_LIBRARY="$<TARGET_FILE:fake_vendor_tool>"
                                                 LAPTIME_MONITOR="$<TARGET_FILE:laptime-monitor>")
add_dependencies(laptime_tests laptime-monitor fake_nvml fake_amd_smi fake_vendor_tool test_kernels)
gtest_discover_tests(laptime_tests DISCOVERY_MODE PRE_TEST
                     PROPERTIES TIMEOUT 300 ENVIRONMENT LD_LIBRARY_PATH=${PROJECT_BINARY_DIR}/fakes)

add_subdirectory(fuzz)
