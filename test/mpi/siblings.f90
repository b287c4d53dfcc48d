! SPDX-License-Identifier: BSD-3-Clause
!
! Makes each of xhd's blocking and nonblocking calls, and one persistent one, once from Fortran,
! in place wherever MPI allows it.
program siblings
    use mpi
    use mpi_ext
    implicit none
    integer, parameter :: block = 5003
    integer :: rank, ranks, status, request, i, rank_sum
    integer, allocatable, asynchronous :: vector(:), counts(:), blocks(:), places(:), offsets(:)
    integer, allocatable, asynchronous :: types(:)
    integer, allocatable :: indices(:), sums(:)
    logical :: blocking

    call MPI_Init(status)
    call MPI_Comm_rank(MPI_COMM_WORLD, rank, status)
    call MPI_Comm_size(MPI_COMM_WORLD, ranks, status)
    rank_sum = ranks * (ranks - 1) / 2
    indices = [(i, i = 1, block * ranks)]
    sums = ranks * indices + rank_sum
    counts = [(block - i, i = 0, ranks - 1)]
    blocks = [(block, i = 1, ranks)]
    places = [(i * block, i = 0, ranks - 1)]
    offsets = places * storage_size(block) / 8
    types = [(MPI_INTEGER, i = 1, ranks)]
    vector = indices + rank
    request = MPI_REQUEST_NULL

    call check_persistent()
    do i = 0, 1
        blocking = i == 0
        call check_reductions()
        call check_scatters()
        call check_movements()
        call check_scans()
        call check_rooted_blocks()
        call check_listed_blocks()
        call check_barrier()
    end do
    call MPI_Finalize(status)

contains

    ! Completes the call, compares the start of the vector, and puts the input back.
    subroutine expect(expected, what)
        integer, intent(in) :: expected(:)
        character(*), intent(in) :: what
        call MPI_Wait(request, MPI_STATUS_IGNORE, status)
        if (any(vector(:size(expected)) /= expected)) then
            print '(a, i0, 2a)', 'FAILED on rank ', rank, ': ', what
            error stop
        end if
        vector(:) = indices + rank
    end subroutine

    subroutine check_persistent()
        call ALLREDUCE_INIT(MPI_IN_PLACE, vector, size(vector), MPI_INTEGER, MPI_SUM, &
                                 MPI_COMM_WORLD, MPI_INFO_NULL, request, status)
        call MPI_Start(request, status)
        call expect(sums, 'allreduce_init')
        call MPI_Request_free(request, status)
    end subroutine

    subroutine check_reductions()
        integer :: n, unused(1)
        n = size(vector)
        if (blocking) then
            call MPI_Allreduce(MPI_IN_PLACE, vector, n, MPI_INTEGER, MPI_SUM, MPI_COMM_WORLD, status)
        else
            call MPI_Iallreduce(MPI_IN_PLACE, vector, n, MPI_INTEGER, MPI_SUM, MPI_COMM_WORLD, &
                                request, status)
        end if
        call expect(sums, 'allreduce')

        if (blocking .and. rank == 1) then
            call MPI_Reduce(MPI_IN_PLACE, vector, n, MPI_INTEGER, MPI_SUM, 1, MPI_COMM_WORLD, status)
        else if (blocking) then
            call MPI_Reduce(vector, unused, n, MPI_INTEGER, MPI_SUM, 1, MPI_COMM_WORLD, status)
        else if (rank == 1) then
            call MPI_Ireduce(MPI_IN_PLACE, vector, n, MPI_INTEGER, MPI_SUM, 1, MPI_COMM_WORLD, &
                             request, status)
        else
            call MPI_Ireduce(vector, unused, n, MPI_INTEGER, MPI_SUM, 1, MPI_COMM_WORLD, request, &
                             status)
        end if
        call expect(merge(sums, indices + rank, rank == 1), 'reduce')
    end subroutine

    subroutine check_scatters()
        if (blocking) then
            call MPI_Reduce_scatter(MPI_IN_PLACE, vector, counts, MPI_INTEGER, MPI_SUM, &
                                    MPI_COMM_WORLD, status)
        else
            call MPI_Ireduce_scatter(MPI_IN_PLACE, vector, counts, MPI_INTEGER, MPI_SUM, &
                                     MPI_COMM_WORLD, request, status)
        end if
        call expect(sums(sum(counts(:rank)) + 1:sum(counts(:rank + 1))), 'reduce_scatter')

        if (blocking) then
            call MPI_Reduce_scatter_block(MPI_IN_PLACE, vector, block, MPI_INTEGER, MPI_SUM, &
                                          MPI_COMM_WORLD, status)
        else
            call MPI_Ireduce_scatter_block(MPI_IN_PLACE, vector, block, MPI_INTEGER, MPI_SUM, &
                                           MPI_COMM_WORLD, request, status)
        end if
        call expect(sums(rank * block + 1:(rank + 1) * block), 'reduce_scatter_block')
    end subroutine

    subroutine check_movements()
        if (blocking) then
            call MPI_Allgather(MPI_IN_PLACE, 0, MPI_DATATYPE_NULL, vector, block, MPI_INTEGER, &
                               MPI_COMM_WORLD, status)
        else
            call MPI_Iallgather(MPI_IN_PLACE, 0, MPI_DATATYPE_NULL, vector, block, MPI_INTEGER, &
                                MPI_COMM_WORLD, request, status)
        end if
        call expect(indices + (indices - 1) / block, 'allgather')

        if (blocking) then
            call MPI_Bcast(vector, size(vector), MPI_INTEGER, 1, MPI_COMM_WORLD, status)
        else
            call MPI_Ibcast(vector, size(vector), MPI_INTEGER, 1, MPI_COMM_WORLD, request, status)
        end if
        call expect(indices + 1, 'bcast')

        if (blocking) then
            call MPI_Alltoall(MPI_IN_PLACE, 0, MPI_DATATYPE_NULL, vector, block, MPI_INTEGER, &
                              MPI_COMM_WORLD, status)
        else
            call MPI_Ialltoall(MPI_IN_PLACE, 0, MPI_DATATYPE_NULL, vector, block, MPI_INTEGER, &
                               MPI_COMM_WORLD, request, status)
        end if
        call expect(rank * block + mod(indices - 1, block) + 1 + (indices - 1) / block, 'alltoall')
    end subroutine

    subroutine check_scans()
        if (blocking) then
            call MPI_Scan(MPI_IN_PLACE, vector, size(vector), MPI_INTEGER, MPI_SUM, &
                          MPI_COMM_WORLD, status)
        else
            call MPI_Iscan(MPI_IN_PLACE, vector, size(vector), MPI_INTEGER, MPI_SUM, &
                           MPI_COMM_WORLD, request, status)
        end if
        call expect((rank + 1) * indices + rank * (rank + 1) / 2, 'scan')

        if (blocking) then
            call MPI_Exscan(MPI_IN_PLACE, vector, size(vector), MPI_INTEGER, MPI_SUM, &
                            MPI_COMM_WORLD, status)
        else
            call MPI_Iexscan(MPI_IN_PLACE, vector, size(vector), MPI_INTEGER, MPI_SUM, &
                             MPI_COMM_WORLD, request, status)
        end if
        call expect(max(rank, 1) * indices + rank * (rank - 1) / 2, 'exscan')
    end subroutine

    ! The root is rank 1. Its own block stays in place, and the others use their first.
    subroutine check_rooted_blocks()
        integer :: unused(1), gathered(block * ranks), scattered(block)
        gathered = merge(indices, mod(indices - 1, block) + 1, (indices - 1) / block == 1)
        gathered = merge(gathered + (indices - 1) / block, indices + rank, rank == 1)
        scattered = indices(:block) + 1 + merge(0, rank * block, rank == 1)

        if (rank == 1) then
            if (blocking) then
                call MPI_Gather(MPI_IN_PLACE, 0, MPI_DATATYPE_NULL, vector, block, MPI_INTEGER, 1, &
                                MPI_COMM_WORLD, status)
            else
                call MPI_Igather(MPI_IN_PLACE, 0, MPI_DATATYPE_NULL, vector, block, MPI_INTEGER, &
                                 1, MPI_COMM_WORLD, request, status)
            end if
        else
            if (blocking) then
                call MPI_Gather(vector, block, MPI_INTEGER, unused, 0, MPI_INTEGER, 1, &
                                MPI_COMM_WORLD, status)
            else
                call MPI_Igather(vector, block, MPI_INTEGER, unused, 0, MPI_INTEGER, 1, &
                                 MPI_COMM_WORLD, request, status)
            end if
        end if
        call expect(gathered, 'gather')

        if (rank == 1) then
            if (blocking) then
                call MPI_Gatherv(MPI_IN_PLACE, 0, MPI_DATATYPE_NULL, vector, blocks, places, &
                                 MPI_INTEGER, 1, MPI_COMM_WORLD, status)
            else
                call MPI_Igatherv(MPI_IN_PLACE, 0, MPI_DATATYPE_NULL, vector, blocks, places, &
                                  MPI_INTEGER, 1, MPI_COMM_WORLD, request, status)
            end if
        else
            if (blocking) then
                call MPI_Gatherv(vector, block, MPI_INTEGER, unused, blocks, places, MPI_INTEGER, &
                                 1, MPI_COMM_WORLD, status)
            else
                call MPI_Igatherv(vector, block, MPI_INTEGER, unused, blocks, places, MPI_INTEGER, &
                                  1, MPI_COMM_WORLD, request, status)
            end if
        end if
        call expect(gathered, 'gatherv')

        if (rank == 1) then
            if (blocking) then
                call MPI_Scatter(vector, block, MPI_INTEGER, MPI_IN_PLACE, 0, MPI_DATATYPE_NULL, &
                                 1, MPI_COMM_WORLD, status)
            else
                call MPI_Iscatter(vector, block, MPI_INTEGER, MPI_IN_PLACE, 0, MPI_DATATYPE_NULL, &
                                  1, MPI_COMM_WORLD, request, status)
            end if
        else
            if (blocking) then
                call MPI_Scatter(unused, 0, MPI_INTEGER, vector, block, MPI_INTEGER, 1, &
                                 MPI_COMM_WORLD, status)
            else
                call MPI_Iscatter(unused, 0, MPI_INTEGER, vector, block, MPI_INTEGER, 1, &
                                  MPI_COMM_WORLD, request, status)
            end if
        end if
        call expect(scattered, 'scatter')

        if (rank == 1) then
            if (blocking) then
                call MPI_Scatterv(vector, blocks, places, MPI_INTEGER, MPI_IN_PLACE, 0, &
                                  MPI_DATATYPE_NULL, 1, MPI_COMM_WORLD, status)
            else
                call MPI_Iscatterv(vector, blocks, places, MPI_INTEGER, MPI_IN_PLACE, 0, &
                                   MPI_DATATYPE_NULL, 1, MPI_COMM_WORLD, request, status)
            end if
        else
            if (blocking) then
                call MPI_Scatterv(unused, blocks, places, MPI_INTEGER, vector, block, MPI_INTEGER, &
                                  1, MPI_COMM_WORLD, status)
            else
                call MPI_Iscatterv(unused, blocks, places, MPI_INTEGER, vector, block, &
                                   MPI_INTEGER, 1, MPI_COMM_WORLD, request, status)
            end if
        end if
        call expect(scattered, 'scatterv')
    end subroutine

    subroutine check_listed_blocks()
        integer :: swapped(block * ranks)
        swapped = rank * block + mod(indices - 1, block) + 1 + (indices - 1) / block

        if (blocking) then
            call MPI_Allgatherv(MPI_IN_PLACE, 0, MPI_DATATYPE_NULL, vector, blocks, places, &
                                MPI_INTEGER, MPI_COMM_WORLD, status)
        else
            call MPI_Iallgatherv(MPI_IN_PLACE, 0, MPI_DATATYPE_NULL, vector, blocks, places, &
                                 MPI_INTEGER, MPI_COMM_WORLD, request, status)
        end if
        call expect(indices + (indices - 1) / block, 'allgatherv')

        if (blocking) then
            call MPI_Alltoallv(MPI_IN_PLACE, blocks, places, MPI_INTEGER, vector, blocks, places, &
                               MPI_INTEGER, MPI_COMM_WORLD, status)
        else
            call MPI_Ialltoallv(MPI_IN_PLACE, blocks, places, MPI_INTEGER, vector, blocks, places, &
                                MPI_INTEGER, MPI_COMM_WORLD, request, status)
        end if
        call expect(swapped, 'alltoallv')

        if (blocking) then
            call MPI_Alltoallw(MPI_IN_PLACE, blocks, offsets, types, vector, blocks, offsets, &
                               types, MPI_COMM_WORLD, status)
        else
            call MPI_Ialltoallw(MPI_IN_PLACE, blocks, offsets, types, vector, blocks, offsets, &
                                types, MPI_COMM_WORLD, request, status)
        end if
        call expect(swapped, 'alltoallw')
    end subroutine

    ! Rank 0 enters late, and afterwards tells the others when. All share the machine's clock.
    subroutine check_barrier()
        integer(selected_int_kind(18)) :: began, entered, left, rate
        integer :: peer
        call system_clock(began, rate)
        entered = began
        do while (rank == 0 .and. entered < began + rate / 50)
            call system_clock(entered)
        end do
        if (blocking) then
            call MPI_Barrier(MPI_COMM_WORLD, status)
        else
            call MPI_Ibarrier(MPI_COMM_WORLD, request, status)
            call MPI_Wait(request, MPI_STATUS_IGNORE, status)
        end if
        call system_clock(left)
        if (rank == 0) then
            do peer = 1, ranks - 1
                call MPI_Send(entered, 1, MPI_INTEGER8, peer, 0, MPI_COMM_WORLD, status)
            end do
        else
            call MPI_Recv(entered, 1, MPI_INTEGER8, 0, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE, status)
        end if
        if (left < entered) error stop 'FAILED: left the barrier before rank 0 entered it'
    end subroutine

end program
