AC_PREREQ([2.69])
AC_INIT([Opaline], [0.2.0], [], [opaline])
opal_configure_line=$ac_configure_args
AC_CONFIG_AUX_DIR([config/aux])
AC_CONFIG_MACRO_DIRS([config/aux config/m4])
AC_CONFIG_HEADERS([opal/opal_config.h])
AM_INIT_AUTOMAKE([1.14 foreign subdir-objects no-define tar-ustar -Wall -Wno-portability])
AM_SILENT_RULES([yes])

AC_PROG_CC
AC_PROG_LN_S
AC_CHECK_PROGS([CXX], [g++ clang++ c++], [c++])
AM_PROG_AR
LT_PREREQ([2.4.6])
LT_INIT([disable-static])
dnl Libtool runs for every file, and takes half the time in dash that it takes in bash.
AC_PATH_PROG([OPAL_LIBTOOL_SHELL], [dash], ['$(SHELL)'])
LIBTOOL='$(OPAL_LIBTOOL_SHELL) $(top_builddir)/libtool'
AC_PATH_PROG([PYTHON], [python3])
AS_IF([test -z "$PYTHON"], [AC_MSG_ERROR([python3 was not found. Install the package python3.])])

AC_ARG_ENABLE([mca-dso], [AS_HELP_STRING([--enable-mca-dso], [build every component as a plug-in])])
AS_IF([test "$enable_mca_dso" = yes && test "$enable_static" = yes],
      [AC_MSG_ERROR([a static build has every component built in; drop --enable-mca-dso or --enable-static])])
AC_ARG_ENABLE([linux-calls], [AS_HELP_STRING([--disable-linux-calls], [use the fallback of each call that only Linux has])])
AC_ARG_ENABLE([debug], [AS_HELP_STRING([--enable-debug], [check the library's assertions, at a cost in speed])])
OPAL_FLAG([OPAL_ENABLE_DEBUG], [test "$enable_debug" = yes], [Whether assertions are checked.])
AC_ARG_ENABLE([werror], [AS_HELP_STRING([--enable-werror], [treat compiler warnings as errors])])
AC_ARG_VAR([INSTALLCHECK_TESTS], [the tests that make installcheck runs, as for test/run (default: all)])

OPAL_SUMMARY([Prefix], [$(test "$prefix" = NONE && echo "$ac_default_prefix" || echo "$prefix")])
OPAL_SUMMARY([C compiler], [$CC $CFLAGS])
OPAL_SUMMARY([Libraries], [shared: $enable_shared, static: $enable_static])
OPAL_DEPENDENCY([PMIX], [pmix >= 4.2], [PMIx], [libpmix-dev])
OPAL_DEPENDENCY([HWLOC], [hwloc >= 2.0], [hwloc], [libhwloc-dev])
OPAL_DEPENDENCY([LIBEVENT], [libevent_core >= 2.1 libevent_pthreads], [libevent], [libevent-dev])
AC_SEARCH_LIBS([pthread_create], [pthread])
AC_SEARCH_LIBS([dlopen], [dl])
AC_SEARCH_LIBS([shm_open], [rt])
AC_SEARCH_LIBS([feholdexcept], [m])
dnl Where GNU libiconv's header comes first, as in conda and Spack, it renames the C library's functions.
AC_CHECK_DECL([_LIBICONV_VERSION], [AC_SEARCH_LIBS([libiconv_open], [iconv])], [], [#include <iconv.h>])

OPAL_CFLAGS="-std=gnu11 -Wall -Wextra"
AS_IF([test "$enable_werror" = yes], [OPAL_CFLAGS="$OPAL_CFLAGS -Werror"])
OPAL_TRY_FLAG([OPAL_CFLAGS], [-fvisibility=hidden])
# On POWER, a call past the PLT misses the linker's stub for __tls_get_addr, and gives wrong thread-local addresses.
AS_CASE([$host_cpu], [powerpc*], [], [OPAL_TRY_FLAG([OPAL_CFLAGS], [-fno-plt])])
OPAL_TRY_FLAG([OPAL_CFLAGS], [-fno-semantic-interposition])
OPAL_TRY_FLAG([OPAL_CFLAGS], [-fopenmp-simd])
dnl A fused multiply-add would make a product's bits depend on the level of vector instructions.
OPAL_TRY_FLAG([OPAL_CFLAGS], [-ffp-contract=off])
OPAL_TRY_FLAG([OPAL_BIND_LOCALLY], [-Wl,-Bsymbolic-functions])
dnl Threads, exit handlers and patched functions outlive MPI_Finalize, so dlclose must leave their code in place. With
dnl static libraries, the plug-in that contains them has to stay.
OPAL_TRY_FLAG([OPAL_STAY_LOADED], [-Wl,-z,nodelete])
opal_static_libs=$OPAL_STAY_LOADED
dnl Debuggers look for MPIR's symbols in mpirun, which may have been stripped.
OPAL_TRY_FLAG([OPAL_EXPORT_SYMBOLS], [-Wl,--export-dynamic])
AC_SUBST([OPAL_EXPORT_SYMBOLS])
dnl The libraries run on the program's threads, where a frame that is larger than a page could skip the guard page.
AS_IF([test "$enable_werror" = yes], [OPAL_FRAME_CHECKS="-Wframe-larger-than=4096 -Wvla -Walloca"])
AC_SUBST([OPAL_FRAME_CHECKS])
AC_SUBST([OPAL_STAY_LOADED])
AC_SUBST([OPAL_CFLAGS])
AC_SUBST([OPAL_BIND_LOCALLY])

OPAL_FEATURE([X86_TARGETS], [AVX2 and AVX-512 as function targets],
    [__attribute__((target("avx2"))) int a(void) { return 1; }
     __attribute__((target("avx512f,avx512bw,avx512dq,avx512vl"))) int b(void) { return 2; }],
    [__builtin_cpu_init(); return __builtin_cpu_supports("avx512vl") ? b() : a();])
OPAL_FEATURE([THREAD_POINTER], [__builtin_thread_pointer], [], [return !__builtin_thread_pointer();])
OPAL_LINUX_FEATURE([LINUX], [Linux's flags for madvise, fcntl and sockets], [#include <linux/sockios.h>
#include <sys/ioctl.h>], [return SIOCOUTQ;])
OPAL_LINUX_FEATURE([EPOLL], [epoll and timerfd], [#include <sys/epoll.h>
#include <sys/timerfd.h>], [return epoll_create1(0) + timerfd_create(0, 0);])
OPAL_LINUX_FEATURE([MEMBARRIER], [membarrier], [#include <linux/membarrier.h>
#include <sys/syscall.h>
#include <unistd.h>], [return syscall(SYS_membarrier, MEMBARRIER_CMD_PRIVATE_EXPEDITED, 0, 0);])
OPAL_LINUX_FEATURE([ABSTRACT_SOCKETS], [the abstract space of socket names], [#include <linux/un.h>], [return UNIX_PATH_MAX;])
OPAL_LINUX_FEATURE([MEMFD], [memfd_create], [#include <sys/mman.h>], [return memfd_create("", MFD_CLOEXEC);])
OPAL_LINUX_FEATURE([PROCESS_VM], [process_vm_readv], [#include <sys/prctl.h>
#include <sys/uio.h>], [return process_vm_readv(PR_SET_PTRACER, 0, 0, 0, 0, 0);])
OPAL_LINUX_FEATURE([PRCTL], [prctl], [#include <sys/prctl.h>], [return prctl(PR_SET_CHILD_SUBREAPER, 1);])
OPAL_FLAG([OPAL_HAVE_SHARED_LIBRARIES], [test "$enable_shared" = yes], [Whether shared libraries are built.])
AM_CONDITIONAL([BUILD_SHARED], [test "$enable_shared" = yes])
AM_CONDITIONAL([BUILD_STATIC], [test "$enable_static" = yes])
OPAL_SUMMARY([AVX2 and AVX-512], [$opal_cv_X86_TARGETS])
OPAL_SUMMARY([Kernel's copy], [$opal_cv_PROCESS_VM])

m4_include([config/found/components.m4])
OPAL_SUMMARY([Components built in], [$(echo ${opal_builtins:-none})])
OPAL_SUMMARY([Plug-ins], [$(echo ${opal_plugins:-none})])

OPAL_DIRECTORY([PREFIX], [$prefix])
OPAL_DIRECTORY([BINDIR], [$bindir])
OPAL_DIRECTORY([LIBDIR], [$libdir])
OPAL_DIRECTORY([INCDIR], [$includedir])
OPAL_DIRECTORY([SYSCONFDIR], [$sysconfdir])
OPAL_DIRECTORY([PKGLIBDIR], [$libdir/opaline])
AC_DEFINE([OPALINE_VERSION], ["AC_PACKAGE_VERSION"], [The release.])
dnl A compiler cache is the builder's business, and no part of the wrappers.
opal_cc=${CC#ccache }
AC_DEFINE_UNQUOTED([OPAL_BUILT_CC], ["$opal_cc"], [The C compiler.])
AC_DEFINE_UNQUOTED([OPAL_BUILT_CC_PATH], ["$(command -v "${opal_cc%% *}")"], [Its file.])
AC_DEFINE_UNQUOTED([OPAL_BUILT_CXX], ["$CXX"], [The C++ compiler, for the wrapper alone.])
AC_DEFINE_UNQUOTED([OPAL_BUILT_CFLAGS], ["$(echo "$CFLAGS" | sed 's/[[\\"]]/\\&/g')"], [The builder's flags.])
AC_DEFINE_UNQUOTED([OPAL_BUILT_WITH], ["$(echo "$opal_configure_line" | sed 's/^ //; s/[[\\"]]/\\&/g')"], [The arguments of configure.])
AC_DEFINE_UNQUOTED([OPAL_BUILT_FOR], ["$host"], [The system that it runs on.])
AC_DEFINE_UNQUOTED([OPAL_STATIC_LIBS], ["$opal_static_libs $PMIX_LIBS $HWLOC_LIBS $LIBEVENT_LIBS $LIBS"],
                   [What a program links with our static libraries.])

AC_CONFIG_FILES([Makefile])
AC_OUTPUT
printf '\nOpaline %s%s\n\n' "$PACKAGE_VERSION" "$opal_summary"
