/* SPDX-License-Identifier: BSD-3-Clause
 *
 * Preloaded, makes Open MPI claim to be the version in $CLAIMED_VERSION.
 */
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>

int PMPI_Get_library_version(char *version, int *resultlen)
{
    const char *claimed = getenv("CLAIMED_VERSION");
    *resultlen = snprintf(version, MPI_MAX_LIBRARY_VERSION_STRING,
                          "Open MPI v%s, package: a test, ident: %s", claimed, claimed);
    return MPI_SUCCESS;
}
