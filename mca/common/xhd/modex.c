/* SPDX-License-Identifier: BSD-3-Clause */
#include "ompi_config.h"

#include "mca/common/xhd/modex.h"

#if OMPI_MAJOR_VERSION >= 5
#include "opal/mca/pmix/pmix-internal.h"
#define KEY(name) PMIX_##name
#define TYPE(name) PMIX_##name
#else
#include "opal/mca/pmix/pmix.h"
#define KEY(name) OPAL_PMIX_##name
#define TYPE(name) OPAL_##name

/* Open MPI 5 lacks these, and the plugin must load there to say why it will not run. */
#pragma weak opal_pmix
#pragma weak opal_value_t_class
#endif

static opal_process_name_t whole_job(void)
{
    return (opal_process_name_t){.jobid = OPAL_PROC_MY_NAME.jobid, .vpid = OPAL_VPID_WILDCARD};
}

bool xhd_modex_publish(const char *key, const char *text)
{
    int status;

    OPAL_MODEX_SEND_VALUE(status, KEY(GLOBAL), (char *)key, (void *)text, TYPE(STRING));
    return status == OPAL_SUCCESS;
}

char *xhd_modex_peek(opal_process_name_t process, const char *key)
{
    char *text = NULL;
    int status;

    OPAL_MODEX_RECV_VALUE_IMMEDIATE(status, key, &process, &text, TYPE(STRING));
    return status == OPAL_SUCCESS ? text : NULL;
}

#if OMPI_MAJOR_VERSION >= 5
/* Asked for one key of a process on another host, PRRTE waits for ever if it was not published. A
 * refresh asks for whatever was. */
char *xhd_modex_fetch(opal_process_name_t process, const char *key)
{
    char *text = xhd_modex_peek(process, key);
    pmix_value_t *value = NULL;
    pmix_info_t refresh;
    pmix_proc_t name;

    if (text != NULL) {
        return text;
    }
    OPAL_PMIX_CONVERT_NAME(&name, &process);
    PMIX_INFO_LOAD(&refresh, PMIX_GET_REFRESH_CACHE, NULL, PMIX_BOOL);
    if (PMIx_Get(&name, key, &refresh, 1, &value) == PMIX_SUCCESS) {
        PMIX_VALUE_RELEASE(value);
    }
    PMIX_INFO_DESTRUCT(&refresh);
    return xhd_modex_peek(process, key);
}
#else
char *xhd_modex_fetch(opal_process_name_t process, const char *key)
{
    char *text = NULL;
    int status;

    OPAL_MODEX_RECV_VALUE(status, key, &process, &text, OPAL_STRING);
    return status == OPAL_SUCCESS ? text : NULL;
}
#endif

static char *job_text(opal_process_name_t process, const char *key)
{
    char *text = NULL, **place = &text;
    int status;

    OPAL_MODEX_RECV_VALUE_OPTIONAL(status, key, &process, place, TYPE(STRING));
    return status == OPAL_SUCCESS ? text : NULL;
}

static bool job_number(opal_process_name_t process, const char *key, uint32_t *number)
{
    uint32_t **place = &number;
    int status;

    OPAL_MODEX_RECV_VALUE_OPTIONAL(status, key, &process, place, TYPE(UINT32));
    return status == OPAL_SUCCESS;
}

/* A process that was started without a launcher may be told no size. */
int xhd_modex_job_size(void)
{
    uint32_t size;

    return job_number(whole_job(), KEY(JOB_SIZE), &size) ? (int)size : 1;
}

char *xhd_modex_local_peers(void)
{
    return job_text(whole_job(), KEY(LOCAL_PEERS));
}

bool xhd_modex_node_id(opal_process_name_t process, uint32_t *node)
{
    return job_number(process, KEY(NODEID), node);
}

char *xhd_modex_locality(opal_process_name_t process)
{
    return job_text(process, KEY(LOCALITY_STRING));
}
