// SPDX-License-Identifier: BSD-3-Clause
// The installed header and library, from C++.
#include <xhd.h>

int main(int argc, char **argv)
{
    const float mine = 1.5F;
    float sum;
    uint16_t half;
    int ranks;

    MPI_Init(&argc, &argv);
    MPI_Comm_size(MPI_COMM_WORLD, &ranks);
    xhd_bfloat16_from_float(&half, &mine, 1);
    MPI_Allreduce(MPI_IN_PLACE, &half, 1, xhd_type_bfloat16(), xhd_op_sum(), MPI_COMM_WORLD);
    xhd_bfloat16_to_float(&sum, &half, 1);
    MPI_Finalize();
    return sum != mine * ranks;
}
