# Each instruction set has a file and flags of its own, and is chosen at run time. One that the compiler lacks is left out.
add_library(laptime_kernels STATIC kernels.cpp kernels_baseline.cpp)
target_link_libraries(laptime_kernels PUBLIC laptime_options)
target_compile_options(laptime_kernels PRIVATE -O2 -ffp-contract=fast -falign-loops=64 -fno-sanitize=all)

include(CheckCXXSourceCompiles)
function(kernel_set name flags instruction)
  string(TOUPPER LAPTIME_${name} macro)
  set(CMAKE_REQUIRED_FLAGS ${flags})
  check_cxx_source_compiles("int main() { __asm__(\"${instruction}\"); }" ${macro})
  if(${macro})
    separate_arguments(flags)
    target_sources(laptime_kernels PRIVATE kernels_${name}.cpp)
    set_source_files_properties(kernels_${name}.cpp PROPERTIES COMPILE_OPTIONS "${flags}")
    target_compile_definitions(laptime_kernels PRIVATE ${macro})
  endif()
endfunction()

if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64")
  kernel_set(avx2 "-mavx2 -mfma" "vzeroupper")
  kernel_set(avx512 "-mavx512f" "vaddps %zmm0,%zmm0,%zmm0")
  kernel_set(fp16 "-mavx512fp16" "vaddph %zmm0,%zmm0,%zmm0")
  kernel_set(bf16 "-mavx512bf16" "vdpbf16ps %zmm0,%zmm0,%zmm0")
  kernel_set(amx "-mamx-tile -mamx-bf16" "tilerelease")
elseif(CMAKE_SYSTEM_PROCESSOR MATCHES "aarch64")
  kernel_set(fp16 "-march=armv8.2-a+fp16" "fmla v0.8h,v0.8h,v0.8h")
  kernel_set(bf16 "-march=armv8.2-a+bf16" "bfmmla v0.4s,v1.8h,v1.8h")
endif()

laptime_part(bench
  SOURCES ceilings.cpp comparison.cpp host_load.cpp interconnect.cpp machine.cpp projection.cpp result.cpp roofline.cpp
          team.cpp topology.cpp trial.cpp bench_file.cpp nccl_lines.cpp nccl_log.cpp sweep_file.cpp
  USES laptime_kernels laptime_predict laptime_importers laptime_sensors)
