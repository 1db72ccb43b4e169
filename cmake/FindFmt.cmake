# Header-only, so that the wheel needs no libfmt at run time.
include(HeaderLibrary)
find_header_library(Fmt fmt/format.h Fmt::Fmt)
target_compile_definitions(Fmt::Fmt INTERFACE FMT_HEADER_ONLY)
