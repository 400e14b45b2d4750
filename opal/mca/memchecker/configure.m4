AC_ARG_ENABLE([memchecker], [AS_HELP_STRING([--enable-memchecker],
    [insist on Valgrind's headers; --disable-memchecker leaves the memchecker out])])
AC_ARG_WITH([valgrind], [AS_HELP_STRING([--with-valgrind=DIR], [insist on Valgrind's headers, in DIR/include])])
AS_IF([test "$enable_memchecker" = no], [mca_memchecker_asan_usable=no])
AS_IF([test "$enable_memchecker" = no || test "$with_valgrind" = no], [mca_memchecker_valgrind_usable=no], [
    AS_CASE([$with_valgrind], [''|yes], [opal_valgrind_header='<valgrind/memcheck.h>'],
        [/*], [opal_valgrind_header="\"$with_valgrind/include/valgrind/memcheck.h\""],
        [opal_valgrind_header="\"$PWD/$with_valgrind/include/valgrind/memcheck.h\""])
    AC_MSG_CHECKING([for $opal_valgrind_header])
    AC_COMPILE_IFELSE([AC_LANG_PROGRAM([[#include $opal_valgrind_header]],
            [[char byte, state; VALGRIND_DISABLE_ERROR_REPORTING; return VALGRIND_GET_VBITS(&byte, &state, 1);]])],
        [mca_memchecker_valgrind_usable=yes], [mca_memchecker_valgrind_usable=no])
    AC_MSG_RESULT([$mca_memchecker_valgrind_usable])
    AC_DEFINE_UNQUOTED([OPAL_VALGRIND_HEADER], [$opal_valgrind_header], [Memcheck's client requests.])])
AS_IF([test $mca_memchecker_valgrind_usable = no && test "$enable_memchecker" != no && test "$with_valgrind" != no &&
       test -n "$enable_memchecker$with_valgrind"],
      [AC_MSG_ERROR([the memchecker needs a usable $opal_valgrind_header. Install the package valgrind, or give --with-valgrind=DIR.])])
OPAL_SUMMARY([Valgrind memchecker], [$mca_memchecker_valgrind_usable])
