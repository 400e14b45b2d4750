OPAL_LINUX_FEATURE([GOT], [dl_iterate_phdr on x86-64 or AArch64], [#include <link.h>
#if !(defined __x86_64__ || defined __aarch64__) || !defined __LP64__
#error no relocations for this processor
#endif], [return dl_iterate_phdr(0, 0);])
mca_patcher_linux_usable=$opal_cv_GOT
