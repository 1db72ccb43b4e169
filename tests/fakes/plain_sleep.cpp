// Preloaded in front of libfaketime 0.9.10, whose clock_nanosleep fails for a monotonic deadline such as Python's.
#include <sys/syscall.h>
#include <unistd.h>

#include <cerrno>

struct timespec;

extern "C" int clock_nanosleep(int clock, int flags, const timespec* request, timespec* left) {
  return syscall(SYS_clock_nanosleep, clock, flags, request, left) == 0 ? 0 : errno;
}
