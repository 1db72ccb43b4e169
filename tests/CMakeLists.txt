find_package(GTest CONFIG REQUIRED)
include(GoogleTest)

# Stand-ins for absent drivers, under the real libraries' names.
function(laptime_fake target name)
  cmake_parse_arguments(PARSE_ARGV 2 fake "" "SOURCE;FOLDER" "")
  add_library(${target} SHARED fakes/$<IF:$<BOOL:${fake_SOURCE}>,${fake_SOURCE},${target}>.cpp)
  target_link_libraries(${target} PRIVATE laptime_base)
  set_target_properties(${target} PROPERTIES PREFIX "" SUFFIX "" OUTPUT_NAME ${name} CXX_VISIBILITY_PRESET default
                                             LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/fakes/${fake_FOLDER})
endfunction()
laptime_fake(fake_nvml libnvidia-ml.so.1)
laptime_fake(fake_nvml_535 libnvidia-ml.so.1 SOURCE fake_nvml FOLDER 535)
laptime_fake(fake_cuda libcuda.so.1)
laptime_fake(fake_c10 libfake_c10.so)
laptime_fake(fake_c10_cuda libc10_cuda.so)
laptime_fake(fake_amd_smi libamd_smi.so)
laptime_fake(fake_vendor_tool libvendor_tool.so)
laptime_fake(plain_sleep libplain_sleep.so)
laptime_fake(fake_pmu libfake_pmu.so)
target_link_libraries(fake_nvml PRIVATE Nvml::Header)
target_link_libraries(fake_nvml_535 PRIVATE Nvml::Header)
target_compile_definitions(fake_nvml_535 PRIVATE FAKE_DRIVER_535)
target_link_libraries(fake_c10_cuda PRIVATE fake_c10 fake_cuda)
if(TARGET laptime-rocm)
  find_package(RocprofilerSdk MODULE REQUIRED)
  laptime_fake(fake_rocprofiler librocprofiler-sdk.so.1)
  target_link_libraries(fake_rocprofiler PRIVATE RocprofilerSdk::Headers)
endif()

find_program(NVCC nvcc REQUIRED)
file(REAL_PATH ${NVCC} nvcc_itself)
cmake_path(GET nvcc_itself PARENT_PATH nvcc_folder)
find_path(CUDA_INCLUDE_DIR cuda.h HINTS ${nvcc_folder}/../include PATHS /usr/local/cuda/include REQUIRED)
target_include_directories(fake_cuda SYSTEM PRIVATE ${CUDA_INCLUDE_DIR})
add_custom_command(OUTPUT kernels.ptx DEPENDS kernels/kernels.cu
  COMMAND ${NVCC} -ptx -lineinfo -arch=compute_80 ${CMAKE_CURRENT_SOURCE_DIR}/kernels/kernels.cu -o kernels.ptx)
add_custom_target(test_kernels DEPENDS kernels.ptx)

set(is_sanitized false)
if(LAPTIME_SANITIZERS)
  set(is_sanitized true)
endif()

file(GLOB test_sources CONFIGURE_DEPENDS cpp/*.cpp)
set(tested laptime_steps laptime_isolate laptime_gpu_tool laptime_monitor laptime_cluster laptime_analysis)
if(LAPTIME_SANITIZERS STREQUAL thread)
  # The parts without threads would only add to its build.
  list(FILTER test_sources INCLUDE REGEX "(stress|tracer|events|snapshot|forest|counters|nvidia|gpu_queue|process)_test")
else()
  list(APPEND tested laptime_bench laptime_tools laptime_precision)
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
add_dependencies(laptime_tests laptime-monitor fake_nvml fake_cuda fake_amd_smi fake_vendor_tool test_kernels)
gtest_discover_tests(laptime_tests DISCOVERY_MODE PRE_TEST
                     PROPERTIES TIMEOUT 300 ENVIRONMENT LD_LIBRARY_PATH=${PROJECT_BINARY_DIR}/fakes)

add_subdirectory(fuzz)
