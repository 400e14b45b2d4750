dnl Fortran is optional. The compiler must have Fortran 2018's descriptors, the sizes of mpi.h, and names as in name_.
AC_ARG_VAR([FC], [Fortran compiler command])
AC_ARG_VAR([FCFLAGS], [Fortran compiler flags])
AC_ARG_ENABLE([mpi-fortran], [AS_HELP_STRING([--disable-mpi-fortran], [leave out the Fortran bindings])])
AS_IF([test "$enable_mpi_fortran" = no || test "$FC" = no], [FC=], [AC_CHECK_PROGS([FC], [gfortran ifx flang])])
ompi_fortran="no (no compiler; install gfortran)"
AS_IF([test "$enable_mpi_fortran" = no], [ompi_fortran="no (disabled)"])
AS_IF([test -n "$FC"], [
    AC_MSG_CHECKING([whether $FC can build the Fortran bindings])
    ompi_fortran_header=$($FC -print-file-name=include/ISO_Fortran_binding.h 2>/dev/null)
    test -f "$ompi_fortran_header" || ompi_fortran_header=ISO_Fortran_binding.h
    cat >conftest.f90 <<EOF
subroutine opal_probe(array)
use, intrinsic :: iso_c_binding
type(*), asynchronous :: array(..)
logical, parameter :: fits = storage_size(0) == 32 .and. storage_size(0.0) == 32 .and. storage_size(0d0) == 64 &
    .and. c_intptr_t == 8 .and. transfer(.true., 0) == 1
integer(merge(c_int, -1, fits)) :: checked
end
EOF
    ompi_fortran="no ($FC lacks Fortran 2018's descriptors or the usual sizes; see config.log)"
    AS_IF([$FC $FCFLAGS -c conftest.f90 -o conftestf.o >&AS_MESSAGE_LOG_FD 2>&1], [
        opal_saved_libs=$LIBS
        LIBS="conftestf.o $LIBS"
        AC_LINK_IFELSE([AC_LANG_PROGRAM([[#include "$ompi_fortran_header"
void opal_probe_(CFI_cdesc_t *);]], [[opal_probe_(0);]])], [ompi_fortran=yes])
        LIBS=$opal_saved_libs])
    AC_MSG_RESULT([$ompi_fortran])
    for opal_flag in -ffree-line-length-none -fallow-argument-mismatch; do
        $FC -Werror $opal_flag -c conftest.f90 -o conftestf.o >&AS_MESSAGE_LOG_FD 2>&1 || continue
        AS_CASE([$opal_flag], [*mismatch], [ompi_fortran_lenient=$opal_flag], [OMPI_FCFLAGS=$opal_flag])
    done
    rm -f conftest.f90 conftestf.o])
AS_IF([test "$enable_mpi_fortran" = yes && test "$ompi_fortran" != yes],
      [AC_MSG_ERROR([the Fortran bindings were asked for, but: $ompi_fortran])])
AC_SUBST([OMPI_FCFLAGS])
AM_CONDITIONAL([BUILD_FORTRAN], [test "$ompi_fortran" = yes])
OPAL_FLAG([OMPI_HAVE_FORTRAN], [test "$ompi_fortran" = yes], [Whether the Fortran bindings are built.])
AS_IF([test "$ompi_fortran" = yes], [opal_fc=${FC#ccache }; ompi_fortran="$FC $FCFLAGS"], [opal_fc=])
AC_DEFINE_UNQUOTED([OMPI_FORTRAN_BINDING_H], ["${ompi_fortran_header:-ISO_Fortran_binding.h}"], [Its array descriptor.])
AC_DEFINE_UNQUOTED([OPAL_BUILT_FC], ["$opal_fc"], [The Fortran compiler.])
AC_DEFINE_UNQUOTED([OPAL_BUILT_FC_PATH], ["$(command -v "${opal_fc%% *}")"], [Its file.])
AC_DEFINE_UNQUOTED([OPAL_BUILT_FC_LENIENT], ["$ompi_fortran_lenient"],
                   [Its flag that lets one procedure take buffers of several types, as mpif.h needs.])
OPAL_SUMMARY([Fortran], [$ompi_fortran])
