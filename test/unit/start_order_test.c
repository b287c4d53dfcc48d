/* SPDX-License-Identifier: BSD-3-Clause */
/* The order of persistent requests, for ranks in step whose allreduce this test does itself. */
#include "mca/coll/xhd/executor/start_order.h"

#include <stdlib.h>

#include "test/unit/unit.h"

#define RANKS 3

typedef struct {
    xhd_start_order_t order;
    xhd_comm_t comm;
    xhd_request_t *requests;
} rank_t;

static xhd_comm_common_t common;

/* The ids lie around the place where they wrap. */
static rank_t *make_ranks(int requests)
{
    rank_t *ranks = calloc(RANKS, sizeof *ranks);

    for (rank_t *rank = ranks; rank < ranks + RANKS; rank++) {
        rank->comm.common = &common;
        rank->requests = calloc(requests, sizeof *rank->requests);
        for (int i = 0; i < requests; i++) {
            rank->requests[i].id = (uint32_t)(i - requests / 2);
        }
    }
    return ranks;
}

static void free_ranks(rank_t *ranks)
{
    for (int rank = 0; rank < RANKS; rank++) {
        free(ranks[rank].requests);
    }
    free(ranks);
}

/* Returns the index of the request that all ranks run, or -1 if they have to agree first. */
static int step(rank_t *ranks)
{
    int64_t extremes[2] = {INT64_MIN, INT64_MIN};
    int chosen = -1;

    for (rank_t *rank = ranks; rank < ranks + RANKS; rank++) {
        const xhd_request_t *next = xhd_start_order_next(&rank->order, &rank->comm);
        const int index = next == &rank->order.agreement ? -1 : (int)(next - rank->requests);

        assert_true(rank == ranks || index == chosen);
        chosen = index;
        for (int i = 0; i < 2; i++) {
            extremes[i] =
                rank->order.extremes[i] > extremes[i] ? rank->order.extremes[i] : extremes[i];
        }
    }
    for (rank_t *rank = ranks; chosen < 0 && rank < ranks + RANKS; rank++) {
        memcpy(rank->order.extremes, extremes, sizeof extremes);
        xhd_start_order_update(&rank->order);
    }
    return chosen;
}

/* A bit of started[i] stands for each rank that has started request i. */
TEST(what_all_have_started_runs_whatever_else_waits)
{
    enum {
        REQUESTS = 40,
        ALL = (1 << RANKS) - 1
    };
    rank_t *ranks = make_ranks(REQUESTS);
    unsigned started[REQUESTS] = {0};
    uint64_t seed = 1;
    int runs = 0;

    for (int event = 0, ready = 0; event < 20000; event++) {
        const int rank = random_below(&seed, RANKS), index = random_below(&seed, REQUESTS);

        if (!(started[index] >> rank & 1)) {
            xhd_start_order_add(&ranks[rank].order, &ranks[rank].requests[index]);
            started[index] |= 1U << rank;
            ready += started[index] == ALL;
        }
        for (int agreements = 0; ready > 0 && random_below(&seed, 100) < 90;) {
            const int chosen = step(ranks);

            agreements = chosen < 0 ? agreements + 1 : 0;
            assert_true(agreements <= REQUESTS + 1);
            if (chosen >= 0) {
                assert_int_equal(started[chosen], ALL);
                started[chosen] = 0;
                ready--;
                runs++;
            }
        }
    }
    assert_true(runs > 1000);
    free_ranks(ranks);
}

TEST(many_requests_run_by_their_ids_with_one_agreement_each)
{
    enum {
        REQUESTS = 10007 /* a prime, so that every stride visits all */
    };
    static const int strides[RANKS] = {1, REQUESTS - 1, 4321};
    rank_t *ranks = make_ranks(REQUESTS);

    for (int i = 0; i < RANKS * REQUESTS; i++) {
        rank_t *rank = &ranks[i % RANKS];

        xhd_start_order_add(&rank->order,
                            &rank->requests[i / RANKS * strides[i % RANKS] % REQUESTS]);
    }
    for (int i = 0; i < REQUESTS; i++) {
        assert_int_equal(step(ranks), -1);
        assert_int_equal(step(ranks), (REQUESTS / 2 + i) % REQUESTS);
    }
    assert_null(ranks->order.started);
    free_ranks(ranks);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(what_all_have_started_runs_whatever_else_waits),
        cmocka_unit_test(many_requests_run_by_their_ids_with_one_agreement_each),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
