/* SPDX-License-Identifier: BSD-3-Clause */
/* Open MPI's installed ompi/op/op.h includes a header of this name, which is not installed. */
#ifndef XHD_COMPAT_FINT_2_INT_H
#define XHD_COMPAT_FINT_2_INT_H

#define OMPI_INT_2_FINT(value) ((MPI_Fint)(value))

#endif
