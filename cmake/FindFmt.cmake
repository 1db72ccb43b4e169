# Only its headers, which src/base compiles, so that the wheel needs no libfmt at run time.
include(HeaderLibrary)
find_header_library(Fmt fmt/format.h Fmt::Fmt)
