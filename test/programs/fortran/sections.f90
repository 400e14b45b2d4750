! Random array sections in mpi_f08, against the compiler's own array assignment. The argument is the seed.
program sections
    use mpi_f08
    implicit none
    integer, parameter :: n = 7, untouched = -1
    integer, asynchronous :: a(n, n, n), b(n, n, n), window(n**3)
    integer :: expected(n, n, n), from(3, 3), to(3, 3), rank, round, seed, i, sent, total, got, code
    integer, allocatable :: flat(:), theirs(:)
    character(20) :: word
    type(MPI_Datatype) :: every_other
    type(MPI_Win) :: win
    type(MPI_Request) :: requests(2)
    type(MPI_Status) :: statuses(2)

    call MPI_Init()
    call MPI_Comm_rank(MPI_COMM_WORLD, rank)
    call get_command_argument(1, word)
    read (word, *) seed
    seed = mod(abs(seed), 1000000) + 1
    call MPI_Type_create_resized(MPI_INTEGER, 0_MPI_ADDRESS_KIND, 8_MPI_ADDRESS_KIND, every_other)
    call MPI_Type_commit(every_other)
    call MPI_Win_create(window, 4_MPI_ADDRESS_KIND * n**3, 4, MPI_INFO_NULL, MPI_COMM_WORLD, win)
    do round = 1, 700
        from = random_section()
        to = random_section()
        a = filling(rank)
        b = untouched
        expected = filling(1 - rank)
        theirs = elements(expected, from)
        flat = elements(b, to)
        total = min(size(theirs), size(flat))
        sent = draw(total + 1)
        associate (source => a(from(1, 1):from(2, 1):from(3, 1), from(1, 2):from(2, 2):from(3, 2), &
                               from(1, 3):from(2, 3):from(3, 3)), &
                   target => b(to(1, 1):to(2, 1):to(3, 1), to(1, 2):to(2, 2):to(3, 2), to(1, 3):to(2, 3):to(3, 3)))
            select case (mod(round, 7))
            case (0)
                call MPI_Irecv(target, size(flat), MPI_INTEGER, 1 - rank, 0, MPI_COMM_WORLD, requests(1))
                call MPI_Isend(source, int(sent, MPI_COUNT_KIND), MPI_INTEGER, 1 - rank, 0, MPI_COMM_WORLD, requests(2))
                call MPI_Waitall(2, requests, statuses)
                call MPI_Get_count(statuses(1), MPI_INTEGER, got)
                if (got /= sent) error stop 'wrong count'
                flat(:sent) = theirs(:sent)
            case (1)
                call MPI_Sendrecv(source, 4 * sent, MPI_BYTE, 1 - rank, 0, target, 4 * total, MPI_BYTE, 1 - rank, 0, &
                                  MPI_COMM_WORLD, MPI_STATUS_IGNORE)
                flat(:sent) = theirs(:sent)
            case (2) ! a datatype with gaps of its own
                sent = sent / 2
                call MPI_Irecv(target, sent, every_other, 1 - rank, 0, MPI_COMM_WORLD, requests(1))
                if (sent > 0) call second_element_changes()
                call MPI_Send(source, sent, MPI_INTEGER, 1 - rank, 0, MPI_COMM_WORLD)
                call MPI_Wait(requests(1), MPI_STATUS_IGNORE)
                flat(1:2 * sent:2) = theirs(:sent)
            case (3)
                call MPI_Iallreduce(source, target, sent, MPI_INTEGER, MPI_SUM, MPI_COMM_WORLD, requests(1))
                call MPI_Wait(requests(1), MPI_STATUS_IGNORE)
                flat(:sent) = 2 * theirs(:sent) + 1000 * (2 * rank - 1)
            case (4) ! each start takes the values of its time
                call MPI_Allreduce_init(source, target, sent, MPI_INTEGER, MPI_MAX, MPI_COMM_WORLD, MPI_INFO_NULL, &
                                        requests(1))
                do i = 1, 2
                    a = a + 5
                    call MPI_Start(requests(1))
                    call MPI_Wait(requests(1), MPI_STATUS_IGNORE)
                end do
                call MPI_Request_free(requests(1))
                flat(:sent) = theirs(:sent) + 1000 * rank + 10
            case (5)
                sent = sent / 2
                call MPI_Allgather(source, sent, MPI_INTEGER, target, sent, MPI_INTEGER, MPI_COMM_WORLD)
                flat(:2 * sent) = [theirs(:sent) - 1000 * (1 - rank), theirs(:sent) + 1000 * rank]
            case (6)
                window(:size(theirs)) = elements(a, from)
                call MPI_Win_fence(0, win)
                call MPI_Get(target, sent, MPI_INTEGER, 1 - rank, 0_MPI_ADDRESS_KIND, sent, MPI_INTEGER, win)
                call MPI_Win_fence(0, win)
                flat(:sent) = theirs(:sent)
            end select
        end associate
        if (any(elements(b, to) /= flat) .or. count(b /= untouched) /= count(flat /= untouched)) then
            print *, 'round', round, 'from', from, 'to', to, 'sent', sent
            error stop 'wrong data'
        end if
    end do
    call MPI_Win_set_errhandler(win, MPI_ERRORS_RETURN)
    call MPI_Put(a(1, :, 1), 2, every_other, 1 - rank, 0_MPI_ADDRESS_KIND, 2, MPI_INTEGER, win, code)
    if (code /= MPI_ERR_BUFFER) error stop 'a put took a section that needs a copy'
    call MPI_Win_free(win)
    call MPI_Type_free(every_other)

    call MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN)
    call MPI_Send(a(1, :, 1), n + 1, MPI_INTEGER, 1 - rank, 0, MPI_COMM_WORLD, code)
    if (code /= MPI_ERR_COUNT) error stop 'a count beyond the section was accepted'
    call MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_ARE_FATAL)
    deallocate (flat, theirs)
    call MPI_Finalize()
    print '(a)', 'done'
contains
    integer function draw(limit)
        integer, intent(in) :: limit
        seed = int(mod(int(seed, MPI_COUNT_KIND) * 48271, 2147483647_MPI_COUNT_KIND))
        draw = mod(seed, limit)
    end function

    ! First, last and step for each dimension. A third of them are whole.
    function random_section() result(bounds)
        integer :: bounds(3, 3), d
        do d = 1, 3
            bounds(1, d) = 1 + draw(n)
            bounds(2, d) = 1 + draw(n)
            bounds(3, d) = 1 + draw(3)
            if (bounds(2, d) < bounds(1, d)) bounds(3, d) = -bounds(3, d)
            if (draw(3) == 0) bounds(:, d) = [1, n, 1]
        end do
    end function

    function filling(owner)
        integer, intent(in) :: owner
        integer :: filling(n, n, n), k
        filling = reshape([(1000 * owner + k, k = 1, n**3)], [n, n, n])
    end function

    function elements(array, s)
        integer, intent(in) :: array(n, n, n), s(3, 3)
        integer, allocatable :: elements(:)
        elements = pack(array(s(1, 1):s(2, 1):s(3, 1), s(1, 2):s(2, 2):s(3, 2), s(1, 3):s(2, 3):s(3, 3)), .true.)
    end function

    ! That element is no part of the pending receive, and must keep what the program stores in it.
    subroutine second_element_changes()
        integer :: numbers(size(flat))
        numbers = elements(filling(0), to) - 1
        b(1 + mod(numbers(2), n), 1 + mod(numbers(2) / n, n), 1 + numbers(2) / n**2) = 77
        flat(2) = 77
    end subroutine
end program
