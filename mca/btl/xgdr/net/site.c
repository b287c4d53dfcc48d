/* SPDX-License-Identifier: BSD-3-Clause */
/* Verbs cannot ask a fabric for these choices. A site makes them known in the environment for UCX
 * and NCCL, or in the kernel's settings for the device. */
#include "mca/btl/xgdr/net/site.h"

#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "mca/btl/xgdr/base/settings.h"
#include "mca/common/xhd/parse.h"

#define MOST_SERVICE_LEVEL 15

/* XGDR_AUTO for anything but a number from 0 to `most`. */
static int64_t number_in(const char *text, int64_t most)
{
    int64_t number = XGDR_AUTO;

    if (text != NULL) {
        xhd_parse(&(xhd_syntax_t){.kind = XHD_NUMBER, .most = most}, text, &number);
    }
    return number;
}

static int64_t or_variable(int64_t known, const char *name, int64_t most)
{
    return known != XGDR_AUTO ? known : number_in(getenv(name), most);
}

/* The file's first line is the label and then the class. */
static int64_t or_class_in_file(int64_t known, const char *path, const char *label)
{
    FILE *file = known == XGDR_AUTO ? fopen(path, "re") : NULL;
    char line[64];

    if (file == NULL) {
        return known;
    }
    const bool has_label =
        fgets(line, sizeof line, file) != NULL && strncmp(line, label, strlen(label)) == 0;

    fclose(file);
    return has_label ? number_in(xhd_trim(line + strlen(label)), UINT8_MAX) : XGDR_AUTO;
}

int xgdr_find_pkey(const xgdr_pkey_table_t *table, int64_t parameter)
{
    const int64_t wanted =
        table->is_infiniband ? or_variable(parameter, "UCX_IB_PKEY", UINT16_MAX) : parameter;
    int limited = -1;

    for (int index = 0; index < table->length; index++) {
        const uint16_t key = table->read(table->port, index);
        const int partition = key & ~XGDR_FULL_MEMBER;

        if (partition == 0 || (wanted != XGDR_AUTO && partition != (wanted & ~XGDR_FULL_MEMBER))) {
            continue;
        }
        if (key & XGDR_FULL_MEMBER) {
            return index;
        }
        limited = limited < 0 ? index : limited;
    }
    return limited;
}

int xgdr_find_service_level(int64_t parameter)
{
    int64_t level = or_variable(parameter, "UCX_IB_SL", MOST_SERVICE_LEVEL);

    level = or_variable(level, "NCCL_IB_SL", MOST_SERVICE_LEVEL);
    return level != XGDR_AUTO ? (int)level : 0;
}

int xgdr_find_traffic_class(int64_t parameter, const char *sysfs, const char *device, int port)
{
    int64_t class = or_variable(parameter, "UCX_IB_TRAFFIC_CLASS", UINT8_MAX);
    char path[PATH_MAX];

    class = or_variable(class, "NCCL_IB_TC", UINT8_MAX);
    snprintf(path, sizeof path, "%s/class/infiniband/%s/tc/%d/traffic_class", sysfs, device, port);
    class = or_class_in_file(class, path, "Global tclass=");
    snprintf(path, sizeof path, "%s/kernel/config/rdma_cm/%s/ports/%d/default_roce_tos", sysfs,
             device, port);
    class = or_class_in_file(class, path, "");
    return class != XGDR_AUTO ? (int)class : 0;
}
