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
static void refresh(opal_process_name_t process, const char *key)
{
    pmix_value_t *value = NULL;
    pmix_info_t flag;
    pmix_proc_t name;

    OPAL_PMIX_CONVERT_NAME(&name, &process);
    PMIX_INFO_LOAD(&flag, PMIX_GET_REFRESH_CACHE, NULL, PMIX_BOOL);
    if (PMIx_Get(&name, key, &flag, 1, &value) == PMIX_SUCCESS) {
        PMIX_VALUE_RELEASE(value);
    }
    PMIX_INFO_DESTRUCT(&flag);
}

/* Asked for one key of a process on another host, PRRTE waits for ever if it was not published. A
 * refresh asks for whatever was. */
char *xhd_modex_fetch(opal_process_name_t process, const char *key)
{
    char *text = xhd_modex_peek(process, key);

    if (text != NULL) {
        return text;
    }
    refresh(process, key);
    return xhd_modex_peek(process, key);
}
#else
/* Open MPI 4 starts only once, so no value is ever replaced. */
#define refresh(process, key) ((void)0)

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

#define HAS_RECORD_KEY "xhd.has_record"

/* Whether an earlier MPI session of this process has published a record. The plugin has been
 * unloaded since, but PMIx may have stayed, with the peers' records of that time in its cache. */
static bool is_later_session;

bool xhd_modex_publish_record(const mca_base_component_t *component, const void *record,
                              size_t bytes)
{
    char *earlier = job_text(OPAL_PROC_MY_NAME, HAS_RECORD_KEY);
    int status;

    is_later_session = earlier != NULL;
    free(earlier);
    OPAL_MODEX_SEND(status, KEY(GLOBAL), component, (void *)record, bytes);
    return status == OPAL_SUCCESS && xhd_modex_publish(HAS_RECORD_KEY, "yes");
}

bool xhd_modex_fetch_record(const mca_base_component_t *component, opal_process_name_t process,
                            void *record, size_t bytes)
{
    uint8_t *published = NULL;
    size_t length = 0;
    int status;

    if (is_later_session) {
        refresh(process, HAS_RECORD_KEY);
    }
    OPAL_MODEX_RECV(status, component, &process, &published, &length);
    const bool found = status == OPAL_SUCCESS && published != NULL && length == bytes;

    if (found) {
        memcpy(record, published, bytes);
    }
    free(published);
    return found;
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
