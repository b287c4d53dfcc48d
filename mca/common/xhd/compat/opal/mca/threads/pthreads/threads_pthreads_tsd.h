/* SPDX-License-Identifier: BSD-3-Clause */
/* Open MPI 5's installed opal/mca/threads/tsd.h includes a header of this name, which is not
 * installed. */
#ifndef XHD_COMPAT_THREADS_TSD_H
#define XHD_COMPAT_THREADS_TSD_H

#include <pthread.h>

typedef pthread_key_t opal_tsd_key_t;

#define opal_tsd_get(key, value) (*(value) = pthread_getspecific(key))

#endif
