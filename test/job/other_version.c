/* SPDX-License-Identifier: BSD-3-Clause
 *
 * Preloaded, makes Open MPI claim to be the version in $CLAIMED_VERSION, and makes the struct that
 * $LONGER_STRUCT names seem one pointer longer. With $OTHER_CUDA, it claims CUDA support if it has
 * none, and none if it has. Each may be unset.
 */
#include "ompi_config.h"

#include <dlfcn.h>
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>

#include "opal/class/opal_object.h"

__attribute__((constructor)) static void lengthen_struct(void)
{
    const char *name = getenv("LONGER_STRUCT");
    char symbol[100];

    snprintf(symbol, sizeof symbol, "%s_class", name != NULL ? name : "no");
    opal_class_t *class = dlsym(RTLD_DEFAULT, symbol);

    if (class != NULL) {
        class->cls_sizeof += sizeof(void *);
    }
    if (getenv("OTHER_CUDA") != NULL) {
        *(bool *)dlsym(RTLD_DEFAULT, "opal_built_with_cuda_support") = !OPAL_CUDA_SUPPORT;
    }
}

int PMPI_Get_library_version(char *version, int *resultlen)
{
    const char *claimed = getenv("CLAIMED_VERSION");
    if (claimed == NULL) {
        return ((__typeof__(&PMPI_Get_library_version))dlsym(RTLD_NEXT, __func__))(version,
                                                                                   resultlen);
    }
    *resultlen = snprintf(version, MPI_MAX_LIBRARY_VERSION_STRING,
                          "Open MPI v%s, package: a test, ident: %s", claimed, claimed);
    return MPI_SUCCESS;
}
