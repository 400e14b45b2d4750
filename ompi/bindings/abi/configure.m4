dnl The other MPIs' ABIs are those of 64-bit systems, and their libraries are replaced through the loader's audit hooks.
OPAL_FEATURE([RTLD_AUDIT], [LD_AUDIT with 64-bit pointers], [#include <link.h>
_Static_assert(sizeof(void *) == 8, "");], [return LAV_CURRENT + LA_SER_ORIG;])
opal_adapters=no
AS_IF([test "$enable_shared" = yes && test "$opal_cv_RTLD_AUDIT" = yes], [opal_adapters=yes])
AM_CONDITIONAL([BUILD_ADAPTERS], [test $opal_adapters = yes])
OPAL_FLAG([OPAL_HAVE_ADAPTERS], [test $opal_adapters = yes], [Whether the ABIs of Open MPI and MPICH are served.])
OPAL_SUMMARY([Open MPI's, MPICH's ABI], [$opal_adapters])
