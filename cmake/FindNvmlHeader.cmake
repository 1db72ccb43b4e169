# Only the declarations: the driver's library is loaded at run time.
include(HeaderLibrary)
find_header_library(NvmlHeader nvml.h Nvml::Header PATHS /usr/local/cuda/include)
target_compile_definitions(Nvml::Header INTERFACE NVML_NO_UNVERSIONED_FUNC_DEFS)
