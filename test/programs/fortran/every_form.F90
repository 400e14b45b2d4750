! What all three forms must do. FORM is 1 for mpif.h, 2 for the module mpi and 3 for mpi_f08.
! FOR_openmpi and FOR_mpich leave out what Debian's releases of those do not declare.
#if FORM == 3
#define HANDLE(name) type(name)
#define STATUS(name) type(MPI_Status) :: name
#define STATUSES(name, n) type(MPI_Status) :: name(n)
#define FIELD(status, name) status%name
#define FIELD_AT(statuses, i, name) statuses(i)%name
#define VALUE_OF(handle) handle%MPI_VAL
#else
#define HANDLE(name) integer
#define STATUS(name) integer :: name(MPI_STATUS_SIZE)
#define STATUSES(name, n) integer :: name(MPI_STATUS_SIZE, n)
#define FIELD(status, name) status(name)
#define FIELD_AT(statuses, i, name) statuses(name, i)
#define VALUE_OF(handle) handle
#endif
#define CHECK(condition) call check(condition, __LINE__)

module tests
    use, intrinsic :: iso_c_binding
#if FORM == 3
    use mpi_f08
#elif FORM == 2
    use mpi
#endif
    implicit none
#if FORM == 1
    include 'mpif.h'
#endif
    integer :: rank, ranks, e, deletions = 0, handled = 0

    interface
        ! In every_form.c. Each returns whether it found what it expected.
        logical(c_bool) function c_sees(comm, keyval, attribute, status, ignored) bind(C)
            import
            integer(c_int), value :: comm, keyval
            integer(c_intptr_t), value :: attribute
            STATUS(status)
            STATUS(ignored)
        end function
        integer(c_intptr_t) function c_stores_pointer(comm, keyval) bind(C)
            import
            integer(c_int), value :: comm, keyval
        end function
        logical(c_bool) function c_finds_pointer(comm, keyval) bind(C)
            import
            integer(c_int), value :: comm, keyval
        end function
    end interface
contains
    subroutine check(holds, line)
        logical, intent(in) :: holds
        integer, intent(in) :: line
        if (holds) return
        print *, 'rank', rank, 'fails the check on line', line
        call MPI_Abort(MPI_COMM_WORLD, 1, e)
    end subroutine

    ! More requests than the bindings keep on their stack.
    subroutine messages()
        integer, parameter :: n = 300
        HANDLE(MPI_Request) :: requests(n)
        STATUS(status)
        STATUSES(statuses, n)
        integer, asynchronous :: got(n)
        integer :: i, which, done, indices(n), next, previous
        double precision :: x(2)
        next = mod(rank + 1, ranks)
        previous = mod(rank + ranks - 1, ranks)
        do i = 1, n
            call MPI_Irecv(got(i), 1, MPI_INTEGER, MPI_ANY_SOURCE, i, MPI_COMM_WORLD, requests(i), e)
        end do
        call MPI_Send(-7, 1, MPI_INTEGER, next, 7, MPI_COMM_WORLD, e)
        call MPI_Waitany(n, requests, which, status, e)
        CHECK(which == 7 .and. FIELD(status, MPI_SOURCE) == previous .and. requests(7) == MPI_REQUEST_NULL)
        call MPI_Barrier(MPI_COMM_WORLD, e)
        call MPI_Send(-n, 1, MPI_INTEGER, next, n, MPI_COMM_WORLD, e)
        call MPI_Waitsome(n, requests, done, indices, MPI_STATUSES_IGNORE, e)
        CHECK(done == 1 .and. indices(1) == n)
        call MPI_Barrier(MPI_COMM_WORLD, e)
        do i = 1, n - 1
            if (i /= 7) call MPI_Send(-i, 1, MPI_INTEGER, next, i, MPI_COMM_WORLD, e)
        end do
        call MPI_Waitall(n, requests, statuses, e)
        CHECK(all(got == [(-i, i = 1, n)]) .and. FIELD_AT(statuses, 200, MPI_TAG) == 200)
        call MPI_Waitany(n, requests, which, MPI_STATUS_IGNORE, e)
        CHECK(which == MPI_UNDEFINED)
        x = rank
        call MPI_Sendrecv_replace(x, 2, MPI_DOUBLE_PRECISION, next, 0, previous, MPI_ANY_TAG, MPI_COMM_WORLD, status, e)
        call MPI_Get_count(status, MPI_DOUBLE_PRECISION, done, e)
        CHECK(done == 2 .and. all(nint(x) == previous) .and. e == MPI_SUCCESS)
    end subroutine

    subroutine sentinels()
        integer, volatile :: total
        integer(MPI_ADDRESS_KIND) :: address(1)
        HANDLE(MPI_Datatype) :: absolute, types(ranks)
        integer :: i, values(ranks), ones(ranks), places(ranks)
        logical :: flag
        total = rank + 1
        call MPI_Allreduce(MPI_IN_PLACE, total, 1, MPI_INTEGER, MPI_SUM, MPI_COMM_WORLD, e)
        CHECK(total == ranks * (ranks + 1) / 2)
        flag = rank == 1
        call MPI_Allreduce(MPI_IN_PLACE, flag, 1, MPI_LOGICAL, MPI_LOR, MPI_COMM_WORLD, e)
        CHECK(flag)
        total = rank + 5
        call MPI_Get_address(total, address(1), e)
        call MPI_Type_create_struct(1, [1], address, [MPI_INTEGER], absolute, e)
        call MPI_Type_commit(absolute, e)
        call MPI_Bcast(MPI_BOTTOM, 1, absolute, 1, MPI_COMM_WORLD, e)
        call MPI_Type_free(absolute, e)
        CHECK(total == 6 .and. absolute == MPI_DATATYPE_NULL)
#ifndef FOR_mpich
        CHECK(MPI_Aint_diff(MPI_Aint_add(address(1), 8_MPI_ADDRESS_KIND), address(1)) == 8)
#endif
        values = rank
        ones = 1
        places = [(4 * i, i = 0, ranks - 1)]
        types = MPI_INTEGER
        call MPI_Alltoallw(MPI_IN_PLACE, ones, places, types, values, ones, places, types, MPI_COMM_WORLD, e)
        CHECK(all(values == places / 4))
    end subroutine

    subroutine strings()
        HANDLE(MPI_Info) :: info
        character(MPI_MAX_OBJECT_NAME) :: name
        character(8) :: text
        integer :: length
        logical :: found
        call MPI_Info_create(info, e)
        call MPI_Info_set(info, '  key  ', ' a b c ', e)
        text = 'xxxxxxxx'
        call MPI_Info_get(info, 'other', 8, text, found, e)
        CHECK(.not. found .and. text == 'xxxxxxxx')
        call MPI_Info_get(info, 'key', 3, text, found, e)
        CHECK(found .and. text == 'a b')
#ifndef FOR_openmpi
        length = 4
        call MPI_Info_get_string(info, 'key', length, text, found, e)
        CHECK(found .and. length == 5 .and. text == 'a b')
#endif
        call MPI_Info_get_nthkey(info, 0, text(1:2), e)
        CHECK(text == 'keb')
        call MPI_Info_free(info, e)
        call MPI_Comm_set_name(MPI_COMM_SELF, ' mine  ', e)
        call MPI_Comm_get_name(MPI_COMM_SELF, name, length, e)
        CHECK(name == ' mine' .and. length == 5)
    end subroutine

    subroutine add_state(comm, keyval, state, value, copy, flag, ierror)
        HANDLE(MPI_Comm) :: comm
        integer :: keyval, ierror
        integer(MPI_ADDRESS_KIND) :: state, value, copy
        logical :: flag
        flag = comm == MPI_COMM_WORLD .and. keyval /= MPI_KEYVAL_INVALID
        copy = value + state
        ierror = MPI_SUCCESS
    end subroutine

    subroutine count_deletion(comm, keyval, value, state, ierror)
        HANDLE(MPI_Comm) :: comm
        integer :: keyval, ierror
        integer(MPI_ADDRESS_KIND) :: value, state
        if (value > state .and. comm /= MPI_COMM_NULL .and. keyval /= MPI_KEYVAL_INVALID) deletions = deletions + 1
        ierror = MPI_SUCCESS
    end subroutine

    subroutine attributes_and_c()
        integer(MPI_ADDRESS_KIND), parameter :: large = 2_MPI_ADDRESS_KIND**40, state = 5
        integer(MPI_ADDRESS_KIND) :: value, pointer
        HANDLE(MPI_Comm) :: copy
        STATUS(status)
        integer :: keyval, plain
        logical :: found
        call MPI_Comm_get_attr(MPI_COMM_WORLD, MPI_TAG_UB, value, found, e)
        CHECK(found .and. value >= 32767 .and. value <= huge(0))
        call MPI_Comm_get_attr(MPI_COMM_WORLD, MPI_IO, value, found, e)
        CHECK(found .and. value == MPI_ANY_SOURCE)
        call MPI_Comm_create_keyval(add_state, count_deletion, keyval, state, e)
        call MPI_Comm_create_keyval(MPI_COMM_DUP_FN, MPI_COMM_NULL_DELETE_FN, plain, state, e)
        call MPI_Comm_set_attr(MPI_COMM_WORLD, keyval, large, e)
        pointer = c_stores_pointer(VALUE_OF(MPI_COMM_WORLD), plain)
        call MPI_Comm_dup(MPI_COMM_WORLD, copy, e)
        call MPI_Comm_get_attr(copy, plain, value, found, e)
        CHECK(found .and. value == pointer)
        CHECK(logical(c_finds_pointer(VALUE_OF(copy), plain)))
        call MPI_Sendrecv_replace(value, 3, MPI_BYTE, rank, 9, rank, 9, copy, status, e)
        CHECK(logical(c_sees(VALUE_OF(copy), keyval, large + state, status, MPI_STATUS_IGNORE)))
        call MPI_Comm_free(copy, e)
        call MPI_Comm_delete_attr(MPI_COMM_WORLD, keyval, e)
        call MPI_Comm_free_keyval(keyval, e)
        CHECK(deletions == 2 .and. keyval == MPI_KEYVAL_INVALID)
    end subroutine

    ! It does not commute.
    subroutine append_digit(invec, inoutvec, length, datatype)
        integer :: length
        HANDLE(MPI_Datatype) :: datatype
#if FORM == 3
        type(c_ptr), value :: invec, inoutvec
        integer, pointer :: left(:), right(:)
        call c_f_pointer(invec, left, [length])
        call c_f_pointer(inoutvec, right, [length])
#else
#define left invec
#define right inoutvec
        integer :: invec(length), inoutvec(length)
#endif
        CHECK(datatype == MPI_INTEGER)
        right = left * 10**(1 + int(log10(real(right)))) + right
    end subroutine

    subroutine note_error(comm, code)
        HANDLE(MPI_Comm) :: comm
        integer :: code, ierror
        if (comm == MPI_COMM_WORLD) call MPI_Error_class(code, handled, ierror)
    end subroutine

    subroutine query(state, status, ierror)
        integer(MPI_ADDRESS_KIND) :: state
        STATUS(status)
        integer :: ierror
        FIELD(status, MPI_TAG) = int(state)
        call MPI_Status_set_cancelled(status, .true., ierror)
    end subroutine

    subroutine release(state, ierror)
        integer(MPI_ADDRESS_KIND) :: state
        integer :: ierror
        state = -state
        ierror = MPI_SUCCESS
    end subroutine

    subroutine cancel(state, complete, ierror)
        integer(MPI_ADDRESS_KIND) :: state
        logical :: complete
        integer :: ierror
        if (.not. complete) state = state + 1
        ierror = MPI_SUCCESS
    end subroutine

    subroutine callbacks()
        HANDLE(MPI_Op) :: op
        HANDLE(MPI_Errhandler) :: handler
        HANDLE(MPI_Request) :: request
        STATUS(status)
        integer(MPI_ADDRESS_KIND), volatile :: state
        integer :: digits, code
        logical :: cancelled
        call MPI_Op_create(append_digit, .false., op, e)
        call MPI_Allreduce(rank + 1, digits, 1, MPI_INTEGER, op, MPI_COMM_WORLD, e)
        call MPI_Op_free(op, e)
        CHECK(digits == 123)
        call MPI_Comm_create_errhandler(note_error, handler, e)
        call MPI_Comm_set_errhandler(MPI_COMM_WORLD, handler, e)
        call MPI_Errhandler_free(handler, e)
        call MPI_Send(digits, 1, MPI_INTEGER, ranks, 0, MPI_COMM_WORLD, code)
        call MPI_Error_class(code, digits, e)
        CHECK(handled == MPI_ERR_RANK .and. digits == MPI_ERR_RANK)
        call MPI_Comm_set_attr(MPI_COMM_WORLD, MPI_TAG_UB, 1_MPI_ADDRESS_KIND, code)
        CHECK(handled == MPI_ERR_KEYVAL .and. code /= MPI_SUCCESS)
        call MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_ARE_FATAL, e)
        state = 41
        call MPI_Grequest_start(query, release, cancel, state, request, e)
        call MPI_Cancel(request, e)
        call MPI_Grequest_complete(request, e)
        call MPI_Wait(request, status, e)
        call MPI_Test_cancelled(status, cancelled, e)
        CHECK(FIELD(status, MPI_TAG) == 42 .and. state == -42 .and. cancelled)
    end subroutine

    subroutine topologies()
        HANDLE(MPI_Comm) :: ring, graph
        HANDLE(MPI_Datatype) :: types(2)
        integer :: dims(1), coords(1), got(2), in, out
        integer(MPI_ADDRESS_KIND) :: places(2) = [0, 4]
        logical :: periodic(1), weighted
        call MPI_Cart_create(MPI_COMM_WORLD, 1, [ranks], [.true.], .false., ring, e)
        call MPI_Cart_get(ring, 1, dims, periodic, coords, e)
        types = MPI_INTEGER
        call MPI_Neighbor_alltoallw([rank, rank], [1, 1], places, types, got, [1, 1], places, types, ring, e)
        CHECK(periodic(1) .and. all(got == mod([rank + ranks - 1, rank + 1], ranks)))
        call MPI_Dist_graph_create_adjacent(ring, 2, got, MPI_UNWEIGHTED, 2, got, MPI_UNWEIGHTED, MPI_INFO_NULL, &
                                            .false., graph, e)
        call MPI_Dist_graph_neighbors_count(graph, in, out, weighted, e)
        CHECK(in == 2 .and. .not. weighted)
        call MPI_Comm_free(graph, e)
        call MPI_Comm_free(ring, e)
    end subroutine

    subroutine windows()
        HANDLE(MPI_Win) :: win
        integer, volatile :: exposed(2)
        integer(MPI_ADDRESS_KIND) :: value, address
        logical :: found
        exposed = 0
        call MPI_Win_create(exposed, 8_MPI_ADDRESS_KIND, 4, MPI_INFO_NULL, MPI_COMM_WORLD, win, e)
        call MPI_Get_address(exposed, address, e)
        call MPI_Win_get_attr(win, MPI_WIN_BASE, value, found, e)
        CHECK(found .and. value == address)
        call MPI_Win_get_attr(win, MPI_WIN_SIZE, value, found, e)
        CHECK(found .and. value == 8)
        call MPI_Win_get_attr(win, MPI_WIN_CREATE_FLAVOR, value, found, e)
        CHECK(found .and. value == MPI_WIN_FLAVOR_CREATE)
        call MPI_Win_fence(0, win, e)
        call MPI_Accumulate(ranks, 1, MPI_INTEGER, 0, 1_MPI_ADDRESS_KIND, 1, MPI_INTEGER, MPI_SUM, win, e)
        call MPI_Win_fence(0, win, e)
        call MPI_Win_free(win, e)
        CHECK(all(exposed == [0, merge(ranks**2, 0, rank == 0)]) .and. win == MPI_WIN_NULL)
    end subroutine

    subroutine files()
        HANDLE(MPI_File) :: file
        HANDLE(MPI_Datatype) :: etype, filetype
        character(MPI_MAX_DATAREP_STRING) :: representation
        integer(MPI_OFFSET_KIND) :: offset
        call MPI_File_open(MPI_COMM_WORLD, ' data ', MPI_MODE_CREATE + MPI_MODE_RDWR + MPI_MODE_DELETE_ON_CLOSE, &
                           MPI_INFO_NULL, file, e)
        call MPI_File_set_view(file, 4_MPI_OFFSET_KIND, MPI_INTEGER, MPI_INTEGER, 'external32', MPI_INFO_NULL, e)
        call MPI_File_get_view(file, offset, etype, filetype, representation, e)
        CHECK(offset == 4 .and. etype == MPI_INTEGER .and. representation == 'external32')
        call MPI_File_write_ordered(file, rank, 1, MPI_INTEGER, MPI_STATUS_IGNORE, e)
        call MPI_Barrier(MPI_COMM_WORLD, e)
        inquire (file='data', size=offset)
        call MPI_File_close(file, e)
        CHECK(offset == 4 + 4 * ranks .and. file == MPI_FILE_NULL)
    end subroutine
end module

program every_form
    use tests
    double precision :: start
    integer :: provided
    call MPI_Init_thread(MPI_THREAD_FUNNELED, provided, e)
    start = MPI_Wtime()
    call MPI_Comm_rank(MPI_COMM_WORLD, rank, e)
    call PMPI_Comm_size(MPI_COMM_WORLD, ranks, e)
    CHECK(ranks == 3 .and. provided >= MPI_THREAD_FUNNELED)
    call messages()
    call sentinels()
    call strings()
    call attributes_and_c()
    call callbacks()
    call topologies()
    call windows()
    call files()
    CHECK(PMPI_Wtime() > start)
    call MPI_Finalize(e)
    print '(a)', 'done'
end program
