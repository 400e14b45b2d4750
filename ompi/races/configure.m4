OPAL_LINUX_FEATURE([STACK_BOUNDS], [pthread_getattr_np], [#include <pthread.h>],
                   [pthread_attr_t own; return pthread_getattr_np(pthread_self(), &own);])
