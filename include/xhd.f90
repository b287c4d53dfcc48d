! SPDX-License-Identifier: BSD-3-Clause
!
! libxhd for Fortran; xhd.h describes each procedure. A compiled module suits one compiler only, so
! compile this file with the program. Handles are integers, as in `use mpi`; with `use mpi_f08`
! write MPI_Op(xhd_op_sum()) and comm%MPI_VAL.
module xhd
    use, intrinsic :: iso_c_binding, only: c_float, c_int, c_int16_t, c_intptr_t, c_size_t
    implicit none
    private :: c_float, c_int, c_int16_t, c_intptr_t, c_size_t

    interface
        integer(c_int) function xhd_type_float16() bind(C, name="xhd_type_float16_f")
            import
        end function

        integer(c_int) function xhd_type_bfloat16() bind(C, name="xhd_type_bfloat16_f")
            import
        end function

        integer(c_int) function xhd_op_sum() bind(C, name="xhd_op_sum_f")
            import
        end function

        integer(c_int) function xhd_op_min() bind(C, name="xhd_op_min_f")
            import
        end function

        integer(c_int) function xhd_op_max() bind(C, name="xhd_op_max_f")
            import
        end function

        subroutine xhd_float16_from_float(to, from, count) bind(C)
            import
            integer(c_int16_t), intent(out) :: to(*)
            real(c_float), intent(in) :: from(*)
            integer(c_size_t), value :: count
        end subroutine

        subroutine xhd_float16_to_float(to, from, count) bind(C)
            import
            real(c_float), intent(out) :: to(*)
            integer(c_int16_t), intent(in) :: from(*)
            integer(c_size_t), value :: count
        end subroutine

        subroutine xhd_bfloat16_from_float(to, from, count) bind(C)
            import
            integer(c_int16_t), intent(out) :: to(*)
            real(c_float), intent(in) :: from(*)
            integer(c_size_t), value :: count
        end subroutine

        subroutine xhd_bfloat16_to_float(to, from, count) bind(C)
            import
            real(c_float), intent(out) :: to(*)
            integer(c_int16_t), intent(in) :: from(*)
            integer(c_size_t), value :: count
        end subroutine

        ! The stream has the kind that CUDA Fortran calls cuda_stream_kind.
        integer(c_int) function xhd_comm_attach_stream(comm, stream) &
                bind(C, name="xhd_comm_attach_stream_f")
            import
            integer(c_int), value :: comm
            integer(c_intptr_t), value :: stream
        end function

        integer(c_int) function xhd_comm_detach_stream(comm) &
                bind(C, name="xhd_comm_detach_stream_f")
            import
            integer(c_int), value :: comm
        end function
    end interface
end module
