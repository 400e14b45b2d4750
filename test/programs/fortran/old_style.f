c     Fixed form, buffers of several types, the calls of MPI-1, and a
c     profiler of its own.
      program old
      implicit none
      include 'mpif.h'
      integer e, key, value, type, extent, copy, calls, vector
      real x(3)
      logical found
      common /profile/ calls
      calls = 0
      call mpi_init(e)
      call mpi_type_hvector(2, 1, 8, mpi_real, vector, e)
      call mpi_type_struct(2, (/1, 1/), (/0, 20/), (/vector, mpi_ub/),
     &                     type, e)
      call mpi_type_free(vector, e)
      call mpi_type_commit(type, e)
      call mpi_type_extent(type, extent, e)
      call mpi_comm_rank(mpi_comm_world, value, e)
      x(1) = 1 + value
      x(2) = 0
      x(3) = 3 + value
      call mpi_bcast(x, 1, type, 1, mpi_comm_world, e)
      call mpi_bcast(value, 1, mpi_integer, 1, mpi_comm_world, e)
      call mpi_type_free(type, e)
      call mpi_keyval_create(mpi_dup_fn, mpi_null_delete_fn, key, 0, e)
      call mpi_attr_put(mpi_comm_world, key, -value, e)
      call mpi_comm_dup(mpi_comm_world, copy, e)
      call mpi_attr_get(copy, key, value, found, e)
      call mpi_comm_free(copy, e)
      write (*, '(6i3,l2)') extent, nint(x), value, calls, found
      call mpi_finalize(e)
      end

      subroutine mpi_comm_dup(comm, copy, e)
      integer comm, copy, e, calls
      common /profile/ calls
      calls = calls + 1
      call pmpi_comm_dup(comm, copy, e)
      end
