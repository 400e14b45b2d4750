OPAL_LINUX_FEATURE([STACK_BOUNDS], [pthread_getattr_np and _Unwind_Backtrace], [#include <pthread.h>
#include <unwind.h>], [pthread_attr_t own; return pthread_getattr_np(pthread_self(), &own) + _Unwind_Backtrace(0, 0);])
