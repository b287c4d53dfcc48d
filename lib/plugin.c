/* SPDX-License-Identifier: BSD-3-Clause */
/* Finding the plugin, and handing it streams. */
#ifndef _GNU_SOURCE
#define _GNU_SOURCE /* NOLINT(bugprone-reserved-identifier): for RTLD_DEFAULT */
#endif
#include "lib/internal.h"

#include <dlfcn.h>

bool xhd_lib_mpi_runs(void)
{
    int started = 0, ended = 0;

    MPI_Initialized(&started);
    MPI_Finalized(&ended);
    return started && !ended;
}

const xhd_extension_t *xhd_lib_extension(void)
{
    const xhd_extension_t *table = dlsym(RTLD_DEFAULT, XHD_EXTENSION_SYMBOL);

    return table != NULL && table->version == XHD_EXTENSION_VERSION ? table : NULL;
}

static int set_stream(MPI_Comm comm, bool attached, void *stream)
{
    if (!xhd_lib_mpi_runs()) {
        return MPI_ERR_OTHER;
    }
    /* Open MPI turns a Fortran handle that names nothing into a null pointer. */
    if (comm == MPI_COMM_NULL || comm == (MPI_Comm)0) {
        return MPI_ERR_COMM;
    }
    const xhd_extension_t *plugin = xhd_lib_extension();

    return plugin != NULL && plugin->attach_stream(comm, attached, stream)
               ? MPI_SUCCESS
               : MPI_ERR_UNSUPPORTED_OPERATION;
}

int xhd_comm_attach_stream(MPI_Comm comm, void *stream)
{
    return set_stream(comm, true, stream);
}

int xhd_comm_detach_stream(MPI_Comm comm)
{
    return set_stream(comm, false, NULL);
}

int xhd_comm_attach_stream_f(MPI_Fint comm, void *stream)
{
    return xhd_lib_mpi_runs() ? set_stream(MPI_Comm_f2c(comm), true, stream) : MPI_ERR_OTHER;
}

int xhd_comm_detach_stream_f(MPI_Fint comm)
{
    return xhd_lib_mpi_runs() ? set_stream(MPI_Comm_f2c(comm), false, NULL) : MPI_ERR_OTHER;
}
