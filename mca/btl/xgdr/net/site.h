/* SPDX-License-Identifier: BSD-3-Clause */
/* What a site has chosen for its fabric: the partition, the service level and the traffic class.
 * Each function obeys its parameter, and searches only if that is auto. */
#ifndef XGDR_NET_SITE_H
#define XGDR_NET_SITE_H

#include <stdbool.h>
#include <stdint.h>

/* The top bit of a partition key. Two limited members of a partition cannot talk to each other. */
#define XGDR_FULL_MEMBER 0x8000

/* A port's table of partition keys. Reading an entry may cost a command to the firmware. */
typedef struct {
    int length;
    uint16_t (*read)(const void *port, int index); /* 0 for an empty entry */
    const void *port;
    bool is_infiniband;
} xgdr_pkey_table_t;

/* The first entry that makes the port a full member of the wanted partition, or else the first that
 * makes it a limited one, or else -1. If no partition is named, any will do. */
int xgdr_find_pkey(const xgdr_pkey_table_t *table, int64_t parameter);

int xgdr_find_service_level(int64_t parameter);

/* `sysfs` is where that file system is mounted. */
int xgdr_find_traffic_class(int64_t parameter, const char *sysfs, const char *device, int port);

#endif
