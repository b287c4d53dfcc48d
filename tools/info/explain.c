/* SPDX-License-Identifier: BSD-3-Clause
 *
 * xhd-explain, through which xhd-info asks the plugin. Without arguments it says whether CUDA is
 * built in. With RANKS PER_NODE PER_GPU HAS_XGDR COLLECTIVE... it prints their paths at every
 * power of two.
 */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "tools/plugin.h"
#include "xhd_config.h"

#define LONGEST ((size_t)1 << 30)

static const char *explain(const int numbers[4], const char *collective)
{
    const xhd_extension_t *plugin = plugin_find();
    xhd_scenario_t scenario = {
        numbers[0], numbers[1], numbers[2], numbers[3] != 0, .bytes = sizeof(float), collective};
    xhd_words_t words;

    if (plugin == NULL) {
        return PLUGIN_MISSING;
    }
    for (; scenario.bytes <= LONGEST; scenario.bytes *= 2) {
        if (!plugin->foresee(&scenario, &words)) {
            return "out of memory, or the plugin does not know the collective";
        }
        if (strcmp(collective, "barrier") == 0) {
            printf("path %s 0 %s\n", collective, words.text);
            break;
        }
        printf("path %s %zu %s\n", collective, scenario.bytes, words.text);
    }
    return NULL;
}

int main(int argc, char **argv)
{
    const char *error = "this program is for xhd-info; run xhd-info --explain";
    int numbers[4] = {0};

    if (argc == 1) {
        printf("version %s\ncuda %d\n", XHD_VERSION, XHD_HAVE_CUDA);
        return EXIT_SUCCESS;
    }
    for (int i = 0; argc > 5 && i < 4; i++) {
        numbers[i] = (int)strtol(argv[i + 1], NULL, 10);
    }
    if (numbers[0] > 0 && numbers[1] > 0) {
        MPI_Init(NULL, NULL);
        error = NULL;
        for (int i = 5; i < argc && error == NULL; i++) {
            error = explain(numbers, argv[i]);
        }
        MPI_Finalize();
    }
    if (error != NULL) {
        fprintf(stderr, "xhd-explain: %s\n", error);
    }
    return error != NULL;
}
