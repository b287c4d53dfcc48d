! SPDX-License-Identifier: BSD-3-Clause
!
! Data-parallel training on the host. Each layer's gradients are summed in float16 while the next
! layer's are computed. A weight's loss on one rank is (weight - sample)^2 / 2.
!
!     mpifort $(pkg-config --variable=fortran_source xhd) train.f90 $(pkg-config --libs xhd)
!     mpirun --mca coll xhd -np 2 ./a.out
program train
    use, intrinsic :: iso_c_binding, only: c_double, c_int16_t, c_size_t
    use mpi_f08
    use xhd
    implicit none
    integer, parameter :: layers = 4, width = 2**16, steps = 3
    real, save :: weights(width, layers), samples(width, layers), work(width)
    integer(c_int16_t), save, asynchronous :: gradients(width, layers)
    type(MPI_Request) :: requests(layers)
    integer :: rank, ranks, step, layer, i

    call MPI_Init()
    call MPI_Comm_rank(MPI_COMM_WORLD, rank)
    call MPI_Comm_size(MPI_COMM_WORLD, ranks)
    do i = 1, width
        weights(i, :) = rank + 1 + 0.5 * mod(i - 1, 16)
        samples(i, :) = rank + 0.1 * mod(i - 1, 16)
    end do

    call MPI_Bcast(weights, size(weights), MPI_REAL, 0, MPI_COMM_WORLD)
    do step = 1, steps
        do layer = layers, 1, -1
            work = weights(:, layer) - samples(:, layer)
            call xhd_float16_from_float(gradients(:, layer), work, int(width, c_size_t))
            call MPI_Iallreduce(MPI_IN_PLACE, gradients(1, layer), width, &
                MPI_Datatype(xhd_type_float16()), MPI_Op(xhd_op_sum()), MPI_COMM_WORLD, &
                requests(layer))
        end do
        do layer = layers, 1, -1
            call MPI_Wait(requests(layer), MPI_STATUS_IGNORE)
            call xhd_float16_to_float(work, gradients(:, layer), int(width, c_size_t))
            weights(:, layer) = weights(:, layer) - 0.5 / ranks * work
        end do
    end do

    print '("rank ", i0, ": mean weight ", f0.7)', rank, &
        sum(real(weights, c_double)) / size(weights)
    call MPI_Finalize()
end program
