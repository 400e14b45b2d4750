OPAL_LINUX_FEATURE([OVERWRITE], [mremap on x86-64 or AArch64], [#include <sys/mman.h>
#if !(defined __x86_64__ || defined __AARCH64EL__) || !defined __LP64__
#error no instructions for this processor
#endif], [return !mremap(0, 0, 0, MREMAP_FIXED);])
mca_patcher_overwrite_usable=$opal_cv_OVERWRITE
