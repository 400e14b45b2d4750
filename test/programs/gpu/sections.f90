! Arrays and sections in the device memory of the driver's test double. Use two ranks.
program sections
    use, intrinsic :: iso_c_binding
    use mpi_f08
    implicit none
    interface
        integer(c_int) function cuInit(flags) bind(c, name="cuInit")
            import :: c_int
            integer(c_int), value :: flags
        end function
    end interface
    integer, target, volatile :: host(6)
    integer, pointer :: device(:)
    integer :: rank
    type(MPI_Request) :: request

    call MPI_Init()
    call MPI_Comm_rank(MPI_COMM_WORLD, rank)
    if (cuInit(0) /= 0) error stop
    call c_f_pointer(transfer(ibset(transfer(c_loc(host), 0_c_intptr_t), 54), c_null_ptr), device, [6])

    host = rank + 1
    call MPI_Allreduce(MPI_IN_PLACE, device(1:2), 2, MPI_INTEGER, MPI_SUM, MPI_COMM_WORLD)
    call MPI_Irecv(device(4:6:2), 2, MPI_INTEGER, 1 - rank, 0, MPI_COMM_WORLD, request)
    call MPI_Send(device(1:3:2), 2, MPI_INTEGER, 1 - rank, 0, MPI_COMM_WORLD)
    call MPI_Wait(request, MPI_STATUS_IGNORE)
    print "(6i2)", host

    ! Reductions copy their sections.
    host = [1, 2, 3, 4, 5, 6] * (rank + 1)
    call MPI_Allreduce(MPI_IN_PLACE, device(1:6:2), 3, MPI_INTEGER, MPI_SUM, MPI_COMM_WORLD)
    if (any(host(1:6:2) /= [3, 9, 15]) .or. any(host(2:6:2) /= [2, 4, 6] * (rank + 1))) error stop 1

    ! The program may write the elements that a nonblocking call does not.
    call MPI_Iallreduce(device(5:1:-2), device(2:6:2), 2, MPI_INTEGER, MPI_SUM, MPI_COMM_WORLD, request)
    host(6) = -1
    call MPI_Wait(request, MPI_STATUS_IGNORE)
    if (any(host /= [3, 30, 9, 18, 15, -1])) error stop 2

    call MPI_Allreduce_init(device(1:3:2), device(2:4:2), 2, MPI_INTEGER, MPI_SUM, MPI_COMM_WORLD, MPI_INFO_NULL, request)
    host(1) = 4
    call MPI_Start(request)
    call MPI_Wait(request, MPI_STATUS_IGNORE)
    call MPI_Request_free(request)
    if (any(host /= [4, 8, 9, 18, 15, -1])) error stop 3
    call MPI_Finalize()
end program
