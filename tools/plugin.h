/* SPDX-License-Identifier: BSD-3-Clause
 *
 * How the tools that are MPI programs find the plugin.
 */
#ifndef TOOLS_PLUGIN_H
#define TOOLS_PLUGIN_H

#include <dlfcn.h>

#include "mca/common/xhd/extension.h"

#define PLUGIN_MISSING \
    "xhd is not running: give mpirun --mca coll xhd, and see xhd-info if that was given"

/* After MPI_Init. NULL unless the plugin of this release serves the job. */
static inline const xhd_extension_t *plugin_find(void)
{
    const xhd_extension_t *table = dlsym(RTLD_DEFAULT, XHD_EXTENSION_SYMBOL);

    return table != NULL && table->version == XHD_EXTENSION_VERSION &&
                   table->setting("segment_size") > 0
               ? table
               : NULL;
}

#endif
