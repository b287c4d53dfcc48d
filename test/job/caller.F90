! SPDX-License-Identifier: BSD-3-Clause
!
! Calls MPI_Allreduce from Fortran, through the binding that MPIF_H, USE_MPI or USE_MPI_F08 names.
! Makes seven calls on a short vector and seven on a long one.

#if defined(USE_MPI_F08)
#define BINDING use mpi_f08
#define HANDLE(kind) type(kind)
#elif defined(USE_MPI)
#define BINDING use mpi
#define HANDLE(kind) integer
#else
#define BINDING include 'mpif.h'
#define HANDLE(kind) integer
#endif

! Writes the right operand's digit after the left one's. A pair holds a number and 10 to the power
! of its length, which makes the op associative; it is not commutative.
#ifdef USE_MPI_F08
subroutine append(left_address, right_address, count, datatype)
    use, intrinsic :: iso_c_binding, only: c_ptr, c_f_pointer
    BINDING
    type(c_ptr), value :: left_address, right_address
    integer, pointer :: left(:, :), right(:, :)
    integer :: count
    HANDLE(MPI_Datatype) :: datatype
    call c_f_pointer(left_address, left, [2, count])
    call c_f_pointer(right_address, right, [2, count])
#else
subroutine append(left, right, count, datatype)
    BINDING
    integer :: count
    integer :: left(2, count), right(2, count)
    HANDLE(MPI_Datatype) :: datatype
#endif
    if (datatype /= MPI_2INTEGER) error stop 'the user op was not given the Fortran handle'
    right(1, :) = left(1, :) * right(2, :) + right(1, :)
    right(2, :) = left(2, :) * right(2, :)
end subroutine

program caller
    BINDING
#ifdef USE_MPI_F08
    procedure(MPI_User_function) :: append
#else
    external :: append
#endif
    integer :: rank, ranks, status, turn
    integer, parameter :: counts(2) = [3, 70001]

    call MPI_Init(status)
    call MPI_Comm_rank(MPI_COMM_WORLD, rank, status)
    call MPI_Comm_size(MPI_COMM_WORLD, ranks, status)
    do turn = 1, size(counts)
        call check_numbers(counts(turn))
        call check_logicals(counts(turn))
        call check_user_op(counts(turn))
    end do
    call MPI_Finalize(status)

contains

    subroutine require(condition, what)
        logical, intent(in) :: condition
        character(*), intent(in) :: what
        if (condition .and. status == MPI_SUCCESS) return
        print '(a, i0, 2a)', 'FAILED on rank ', rank, ': ', what
        error stop
    end subroutine

    function indices(count)
        integer, intent(in) :: count
        integer :: indices(count), i
        do i = 1, count
            indices(i) = i
        end do
    end function

    subroutine check_numbers(count)
        integer, intent(in) :: count
        ! Too small a step for any type but binary128 to keep beside a whole number.
        real(16), parameter :: step = 2.0_16**(-90)
        integer :: integers(count), sums(count), rank_sum
        double precision :: doubles(count)
        real(16) :: quads(count), quad_sums(count)
        rank_sum = ranks * (ranks - 1) / 2

        integers = rank - indices(count)
        call MPI_Allreduce(integers, sums, count, MPI_INTEGER, MPI_SUM, MPI_COMM_WORLD, status)
        call require(all(sums == rank_sum - ranks * indices(count)), 'INTEGER sum')

        doubles = rank + indices(count)
        call MPI_Allreduce(MPI_IN_PLACE, doubles, count, MPI_DOUBLE_PRECISION, MPI_SUM, &
                           MPI_COMM_WORLD, status)
        call require(all(doubles == rank_sum + ranks * indices(count)), 'sum in place')

        quads = indices(count) + rank * step
        call MPI_Allreduce(quads, quad_sums, count, MPI_REAL16, MPI_SUM, MPI_COMM_WORLD, status)
        call require(all(quad_sums == ranks * indices(count) + rank_sum * step), 'REAL*16 sum')
    end subroutine

    ! Rank r gives bit r of each index, so the elements run through every combination.
    subroutine check_logicals(count)
        integer, intent(in) :: count
        logical :: flags(count), results(count)
        integer :: set(count)
        flags = btest(indices(count), rank)
        set = popcnt(ibits(indices(count), 0, ranks))

        call MPI_Allreduce(flags, results, count, MPI_LOGICAL, MPI_LAND, MPI_COMM_WORLD, status)
        call require(all(results .eqv. set == ranks), 'LOGICAL and')
        call MPI_Allreduce(flags, results, count, MPI_LOGICAL, MPI_LOR, MPI_COMM_WORLD, status)
        call require(all(results .eqv. set > 0), 'LOGICAL or')
        call MPI_Allreduce(flags, results, count, MPI_LOGICAL, MPI_LXOR, MPI_COMM_WORLD, status)
        call require(all(results .eqv. btest(set, 0)), 'LOGICAL xor')
    end subroutine

    subroutine check_user_op(count)
        integer, intent(in) :: count
        integer :: pairs(2, count), expected(count), other
        HANDLE(MPI_Op) :: op
        expected = 0
        do other = 0, ranks - 1
            expected = 10 * expected + mod(indices(count) + other, 10)
        end do
        pairs(1, :) = mod(indices(count) + rank, 10)
        pairs(2, :) = 10

        call MPI_Op_create(append, .false., op, status)
        call MPI_Allreduce(MPI_IN_PLACE, pairs, count, MPI_2INTEGER, op, MPI_COMM_WORLD, status)
        call require(all(pairs(1, :) == expected) .and. all(pairs(2, :) == 10**ranks), 'user op')
        call MPI_Op_free(op, status)
    end subroutine

end program
