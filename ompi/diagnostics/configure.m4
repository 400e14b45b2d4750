dnl libdw is opened only when a source line is wanted, so that no job pays for loading it.
AC_CHECK_HEADER([elfutils/libdwfl.h], [opal_libdw=yes], [opal_libdw="no (install libdw-dev)"])
OPAL_FLAG([OPAL_HAVE_LIBDW], [test "$opal_libdw" = yes], [Whether libdw's headers are there.])
OPAL_SUMMARY([Source lines], [$opal_libdw])
OPAL_FEATURE([BACKTRACE], [backtrace], [#include <execinfo.h>], [return backtrace(0, 0);])
OPAL_LINUX_FEATURE([THREAD_TIMERS], [SIGEV_THREAD_ID], [#include <signal.h>
#include <time.h>], [struct sigevent event = {.sigev_notify = SIGEV_THREAD_ID, ._sigev_un._tid = 1};
                     timer_t timer; return timer_create(0, &event, &timer);])
OPAL_LINUX_FEATURE([FUTEX], [futex], [#include <linux/futex.h>
#include <sys/syscall.h>], [return SYS_futex + FUTEX_PRIVATE_FLAG;])
OPAL_LINUX_FEATURE([LOADED_OBJECTS], [dl_iterate_phdr], [#include <errno.h>
#include <link.h>], [return dl_iterate_phdr(0, program_invocation_name);])
OPAL_LINUX_FEATURE([RETURN_SLOTS], [the unwinder of x86-64], [#include <unwind.h>
#if !defined(__x86_64__) || defined(__ILP32__)
#error
#endif], [return _URC_NO_REASON;])
