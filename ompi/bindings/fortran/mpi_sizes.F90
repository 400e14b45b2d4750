! MPI_Sizeof, for every numeric kind that the compiler has.
module mpi_sizes
    use, intrinsic :: iso_fortran_env, only: int8, int16, int32, int64, real32, real64
    implicit none
    private
    public :: MPI_Sizeof, PMPI_Sizeof

#define SIZE_OF(name, declared) \
    subroutine name(x, size, ierror); declared, intent(in) :: x(..); integer, intent(out) :: size; \
    integer, optional, intent(out) :: ierror; size = storage_size(x) / 8; if (present(ierror)) ierror = 0; end subroutine
#define OFFER(name) \
    interface MPI_Sizeof; module procedure name; end interface; interface PMPI_Sizeof; module procedure name; end interface

    OFFER(of_character)
    OFFER(of_logical)
    OFFER(of_integer1)
    OFFER(of_integer2)
    OFFER(of_integer4)
    OFFER(of_integer8)
    OFFER(of_real4)
    OFFER(of_real8)
    OFFER(of_complex4)
    OFFER(of_complex8)
#ifdef __GFC_INT_16__
    OFFER(of_integer16)
#endif
#ifdef __GFC_REAL_10__
    OFFER(of_real10)
    OFFER(of_complex10)
#endif
#ifdef __GFC_REAL_16__
    OFFER(of_real16)
    OFFER(of_complex16)
#endif
contains
    SIZE_OF(of_character, character(*))
    SIZE_OF(of_logical, logical)
    SIZE_OF(of_integer1, integer(int8))
    SIZE_OF(of_integer2, integer(int16))
    SIZE_OF(of_integer4, integer(int32))
    SIZE_OF(of_integer8, integer(int64))
    SIZE_OF(of_real4, real(real32))
    SIZE_OF(of_real8, real(real64))
    SIZE_OF(of_complex4, complex(real32))
    SIZE_OF(of_complex8, complex(real64))
#ifdef __GFC_INT_16__
    SIZE_OF(of_integer16, integer(16))
#endif
#ifdef __GFC_REAL_10__
    SIZE_OF(of_real10, real(10))
    SIZE_OF(of_complex10, complex(10))
#endif
#ifdef __GFC_REAL_16__
    SIZE_OF(of_real16, real(16))
    SIZE_OF(of_complex16, complex(16))
#endif
end module
