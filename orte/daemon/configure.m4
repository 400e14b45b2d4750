OPAL_LINUX_FEATURE([CLOSE_RANGE], [close_range], [#include <unistd.h>], [return close_range(3, 3, CLOSE_RANGE_CLOEXEC);])
