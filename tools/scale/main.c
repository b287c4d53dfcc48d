/* SPDX-License-Identifier: BSD-3-Clause
 *
 * xhd-scale: what an allreduce costs between up to 65,536 nodes, by a model. It needs no MPI.
 */
#include <err.h>
#include <getopt.h>
#include <stdio.h>
#include <stdlib.h>

#include "mca/common/xhd/parse.h"
#include "model.h"

#define MIB (1 << 20)

static const char help[] =
    "Usage: xhd-scale [OPTION]... [NODES[xRANKS]]...\n"
    "Replays xhd's allreduce on a model of a network, for so many nodes with so many ranks each.\n"
    "By default each rank has an RDMA link of its own, and reduces on a GPU.\n"
    "\n"
    "  --size BYTES      of the vector (default 256m)\n"
    "  --mbit N          the rate of a link in Mbit/s (default 400000)\n"
    "  --latency N       in microseconds from one node to another (default 2)\n"
    "  --segment BYTES   coll_xhd_segment_size\n"
    "  --tcp             the ranks of a node share one link, send over TCP, and reduce on the "
    "host\n";

static struct {
    int64_t size, mbit, latency, segment;
    int tcp;
} options = {256 * MIB, 400000, 2, XHD_SEGMENT_KIB << 10, false};

static void parse_options(int argc, char **argv)
{
    const struct option names[] = {{"size", required_argument, NULL, 1},
                                   {"mbit", required_argument, NULL, 1},
                                   {"latency", required_argument, NULL, 1},
                                   {"segment", required_argument, NULL, 1},
                                   {"tcp", no_argument, &options.tcp, true},
                                   {"help", no_argument, NULL, 'h'},
                                   {0}};
    int64_t *const values[] = {&options.size, &options.mbit, &options.latency, &options.segment};
    const xhd_syntax_t syntax[] = {{XHD_SIZE, 4, 1024 * MIB, NULL},
                                   {XHD_NUMBER, 1, 100000000, NULL},
                                   {XHD_NUMBER, 0, 1000000, NULL},
                                   {XHD_SIZE, 64 << 10, 64 * MIB, NULL}};

    for (int option, index; (option = getopt_long(argc, argv, "h", names, &index)) != -1;) {
        if (option == 'h' || option == '?') {
            fputs(help, option == 'h' ? stdout : stderr);
            exit(option == 'h' ? EXIT_SUCCESS : 2);
        }
        if (option == 1 && !xhd_parse(&syntax[index], xhd_trim(optarg), values[index])) {
            errx(2, "--%s '%s': give %lld to %lld", names[index].name, optarg,
                 (long long)syntax[index].least, (long long)syntax[index].most);
        }
    }
}

static xhd_problem_t problem_of(const char *text)
{
    char *end;
    const long nodes = strtol(text, &end, 10);
    const long ranks = *end == 'x' || *end == 'X' ? strtol(end + 1, &end, 10) : 1;

    if (*end != '\0' || nodes < 2 || nodes > 65536 || ranks < 1 || ranks > XHD_MAX_GROUP) {
        errx(2, "'%s': give 2 to 65536 nodes, with 1 to %d ranks each, as in 16x8", text,
             XHD_MAX_GROUP);
    }
    return (xhd_problem_t){options.size,
                           XHD_CUT_ALIGNMENT,
                           (int)nodes,
                           (int)ranks,
                           false,
                           !options.tcp,
                           options.segment,
                           options.tcp ? XHD_CHUNK_OVER_TCP : XHD_CHUNK_OVER_RDMA,
                           XHD_SHORT_KIB << 10};
}

static void print_row(const xhd_problem_t *problem, const network_t *link)
{
    const double lane = (double)problem->bytes / problem->lanes;
    network_t network = *link;
    model_result_t result;

    network.bytes_per_us /= options.tcp ? problem->lanes : 1;
    if (!model_run(problem, &network, &result)) {
        errx(EXIT_FAILURE, "out of memory");
    }
    const double bound = 2 * lane * (problem->size - 1) / problem->size / network.bytes_per_us;

    printf("| %dx%d | %d | %d | %.2f | %zu | %.3f | %.0f%% |\n", problem->size, problem->lanes,
           result.rounds, result.peers, result.bytes_sent / lane, result.window_bytes >> 10,
           result.time / 1000, 100 * bound / result.time);
}

int main(int argc, char **argv)
{
    static char *usual[] = {"2x1", "3x1", "13x1", "100x1", "1025x1", "16x8", "128x8", NULL};

    parse_options(argc, argv);

    char **cases = optind < argc ? argv + optind : usual;
    const network_t network = {(double)options.mbit / 8, (double)options.latency,
                               options.tcp ? 10 : 0.3, options.tcp ? 0 : 5, options.tcp};

    for (char **each = cases; *each != NULL; each++) {
        problem_of(*each);
    }
    printf("A model: posting a transfer takes %g us, and a reduction delays its chunk by %g us.\n\n"
           "| Nodes x ranks | Rounds | Peers | Vectors sent | Window, KiB | Time, ms | Share of "
           "the bound |\n"
           "|---:|---:|---:|---:|---:|---:|---:|\n",
           network.post_time, network.reduce_time);
    for (; *cases != NULL; cases++) {
        const xhd_problem_t problem = problem_of(*cases);

        print_row(&problem, &network);
    }
    return EXIT_SUCCESS;
}
