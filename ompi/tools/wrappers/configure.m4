dnl Components add their libraries after this file has run.
AC_CONFIG_COMMANDS_PRE([AC_SUBST([OPAL_STATIC_LIBS], ["$opal_static_libs $PMIX_LIBS $HWLOC_LIBS $LIBEVENT_LIBS $LIBS"])])
