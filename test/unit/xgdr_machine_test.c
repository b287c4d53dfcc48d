/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * The chunk queues' state machines under seeded interleavings. xgdr_world.c asserts as it goes that
 * nothing overtakes, that no buffer is touched before its event or after its callback, and that
 * callbacks come once and in order. This asserts that every run ends, with everything returned.
 */
#include "test/unit/xgdr_world.h"

#define ROUNDS 30000
#define ALL_STRIPES ((1 << STRIPES) - 1)

typedef enum {
    NO_TROUBLE,
    FAILING_SERVICES,
    USER_BREAKS,
    LINK_FAILS,
    LENGTHS_DIFFER,
    STAMPS_DIFFER
} trouble_t;

/* Of the operations each way. */
static int count;

static int below(int limit)
{
    return random_below(&world.seed, limit);
}

static void prepare(operation_t *operation, bool sending, size_t bytes, uint64_t pattern)
{
    const bool has_event = below(2);

    *operation =
        (operation_t){.transfer = {.buffer = operation->memory,
                                   .bytes = bytes,
                                   .stamp = pattern,
                                   .sending = sending,
                                   .synchronous = sending && below(4) == 0,
                                   .on_device = below(2),
                                   .awaits_event = has_event},
                      .registrable = below(2) ? ALL_STRIPES : below(2) * below(ALL_STRIPES),
                      .event_pending = true};
    operation->tried = !has_event && !operation->transfer.on_device &&
                       !operation->transfer.synchronous && below(3) > 0;
    for (size_t i = 0; i < MOST_BYTES; i++) {
        operation->payload[i] = (char)(scramble(pattern + i) | 1);
    }
    if (!has_event) {
        fire_event(operation);
    }
}

static void create_world(uint64_t seed)
{
    world = (world_t){.seed = seed << 20};
    count = below(20) == 0 ? MOST_OPERATIONS : 1 + below(5);

    const size_t short_sizes[] = {8 * below(3), 8 * below(3)}, chunk_size = 8 + below(MOST_BYTES);

    for (int side = 0; side < 2; side++) {
        end_t *end = &world.ends[side];

        end->peer = &world.ends[!side];
        end->spare_chunks = 1 + below(6);
        end->machine = (xgdr_machine_t){.short_size = short_sizes[side],
                                        .peer_short_size = short_sizes[!side],
                                        .chunk_size = chunk_size,
                                        .staging_size = 6 + below(20),
                                        .stripe_size = 4 + below(12),
                                        .stripes = below(2) * below(ALL_STRIPES + 1)};
        for (int i = 0; i < count; i++) {
            const size_t bytes = below(6) == 0 ? 0 : 1 + below(below(2) ? 16 : MOST_BYTES - 1);
            const uint64_t pattern = scramble(world.seed);

            prepare(&end->operations[true][i], true, bytes, pattern);
            prepare(&end->peer->operations[false][i], false, bytes, pattern);
        }
    }
}

static bool submit(end_t *end, bool sending)
{
    if (end->submitted[sending] == count) {
        return false;
    }
    operation_t *operation = &end->operations[sending][end->submitted[sending]];
    xgdr_transfer_t *transfer = &operation->transfer;
    xgdr_attempt_t attempt = XGDR_NEEDS_OPERATION;

    if (operation->tried) {
        attempt = sending ? xgdr_machine_try_send(&end->machine, transfer->buffer, transfer->bytes,
                                                  transfer->stamp)
                          : xgdr_machine_try_receive(&end->machine, transfer->buffer,
                                                     transfer->bytes, transfer->stamp);
    }
    if (attempt == XGDR_NOT_YET) {
        return false;
    }
    end->submitted[sending]++;
    if (attempt == XGDR_MADE) {
        world.made_on_the_spot[sending]++;
        xgdr_finish(&end->machine, transfer, XGDR_SOUND);
    } else {
        xgdr_machine_submit(&end->machine, transfer);
    }
    return true;
}

static bool advance(end_t *end)
{
    const xgdr_fault_t before = end->machine.fault;

    if (end->is_down) {
        xgdr_sever(&end->machine);
    }
    return (!xgdr_machine_is_idle(&end->machine) && xgdr_machine_advance(&end->machine) > 0) ||
           end->machine.fault != before;
}

/* Tries the operations from a random one on, until `action` finds something to do. */
static bool try_each(operation_t *operations, bool (*action)(operation_t *operation))
{
    for (int i = 0, first = below(count); i < count; i++) {
        if (action(&operations[(first + i) % count])) {
            return true;
        }
    }
    return false;
}

enum {
    MOVES = 2 * (8 + STRIPES)
};

static bool make_move(int move)
{
    end_t *end = &world.ends[move % 2];

    switch (move / 2) {
    case 0:
    case 1:
        return submit(end, move / 2);
    case 2:
    case 3:
        return try_each(end->operations[move / 2 - 2], fire_event);
    case 4:
        return try_each(end->operations[false], end_flush);
    case 5:
        return advance(end);
    case 6:
        return complete(end);
    case 7:
        return run_copy(end);
    default:
        return deliver(end, move / 2 - 8);
    }
}

/* Each run has its own slow moves, so that queues build up in different places. */
static void run(int most_moves)
{
    const uint64_t slow = scramble(world.seed) & scramble(world.seed + 1);

    for (unsigned tried = 0; tried != (1U << MOVES) - 1 && most_moves > 0;) {
        const int move = below(MOVES);

        if (tried >> move & 1 || (slow >> move & 1 && below(8) > 0)) {
            continue;
        }
        const bool moved = make_move(move);

        tried = moved ? 0 : tried | 1U << move;
        most_moves -= moved;
    }
}

/* An empty send says nothing, so only a receive that offers unasked can show that it was one. */
static void change_a_length(void)
{
    operation_t *receive = &world.ends[1].operations[false][below(count)];

    receive->registrable |= receive->transfer.bytes == 0 ? ALL_STRIPES : 0;
    receive->transfer.bytes = receive->transfer.bytes == 0 ? MOST_BYTES
                              : below(4) == 0              ? 0
                                                           : receive->transfer.bytes + 1;
}

/* The world asserts that nothing is written to a receive that has another stamp than its send. */
static void change_a_stamp(void)
{
    const int index = below(count);
    xgdr_transfer_t *receive = &world.ends[1].operations[false][index].transfer;

    receive->stamp ^= (uint64_t)1 << below(64);
    if (receive->bytes == 0) {
        receive->bytes = world.ends[0].operations[true][index].transfer.bytes = 1;
    }
}

/* Returns how many operations failed. */
static int assert_all_is_over(void)
{
    int failed = 0;

    for (end_t *end = world.ends; end < world.ends + 2; end++) {
        assert_true(xgdr_machine_is_idle(&end->machine));
        assert_int_equal(end->machine.sends.staging + end->machine.receives.staging, 0);
        for (int i = 0; i < 2 * count; i++) {
            const operation_t *operation = &end->operations[i / count][i % count];

            assert_int_equal(operation->callbacks, 1);
            assert_true(i % count == 0 || operation[-1].fault == XGDR_SOUND ||
                        operation->fault != XGDR_SOUND);
            failed += operation->fault != XGDR_SOUND;
        }
        if (end->machine.fault != XGDR_SOUND) {
            xgdr_machine_clear(&end->machine);
        }
    }
    assert_int_equal(world.borrowed, 0);
    return failed;
}

static int play(uint64_t seed, trouble_t trouble)
{
    create_world(seed);
    world.fault_odds = trouble == FAILING_SERVICES ? 10 + below(100) : 0;
    if (trouble == LENGTHS_DIFFER) {
        change_a_length();
    } else if (trouble == STAMPS_DIFFER) {
        change_a_stamp();
    }
    run(below(30 * count));
    world.ends[below(2)].machine.stripes = below(ALL_STRIPES + 1);
    if (trouble == USER_BREAKS) {
        xgdr_machine_break(&world.ends[below(2)].machine, XGDR_BROKEN_BY_USER);
    } else if (trouble == LINK_FAILS) {
        /* The other side finds out by its next packet, or in the end by a probe. */
        world.ends[below(2)].is_down = true;
        run(below(30 * count));
        world.ends[0].is_down = world.ends[1].is_down = true;
    }
    run(INT32_MAX);
    return assert_all_is_over();
}

TEST(everything_arrives_in_order)
{
    int runs_with_both_on_the_spot = 0, runs_with_overtaking = 0;

    for (int seed = 0; seed < ROUNDS; seed++) {
        assert_int_equal(play(seed, NO_TROUBLE), 0);
        runs_with_overtaking += world.overtaken > 0;
        runs_with_both_on_the_spot +=
            world.made_on_the_spot[0] > 0 && world.made_on_the_spot[1] > 0;
    }
    assert_in_range(runs_with_both_on_the_spot, ROUNDS / 200, ROUNDS);
    assert_in_range(runs_with_overtaking, ROUNDS / 200, ROUNDS);
}

static void assert_drains(trouble_t trouble)
{
    int runs_with_failures = 0;

    for (int seed = 0; seed < ROUNDS; seed++) {
        runs_with_failures += play(trouble * ROUNDS + seed, trouble) > 0;
        assert_int_equal(world.ends[0].machine.fault == XGDR_SOUND,
                         world.ends[1].machine.fault == XGDR_SOUND);
    }
    assert_in_range(runs_with_failures, ROUNDS / 4, ROUNDS - 1);
}

TEST(a_failing_service_drains_both_ends)
{
    assert_drains(FAILING_SERVICES);
}

TEST(breaking_drains_both_ends)
{
    assert_drains(USER_BREAKS);
}

TEST(a_lost_link_drains_both_ends)
{
    assert_drains(LINK_FAILS);
}

static void assert_both_ends_see_mismatch(trouble_t trouble)
{
    for (int seed = 0; seed < ROUNDS / 3; seed++) {
        play(trouble * ROUNDS + seed, trouble);
        assert_int_equal(world.ends[0].machine.fault, XGDR_MISMATCH);
        assert_int_equal(world.ends[1].machine.fault, XGDR_MISMATCH);
    }
}

TEST(another_length_fails_both_ends)
{
    assert_both_ends_see_mismatch(LENGTHS_DIFFER);
}

TEST(another_stamp_fails_both_ends)
{
    assert_both_ends_see_mismatch(STAMPS_DIFFER);
}

/* One send of MOST_BYTES from end 0 and its receive, both ready, and nothing submitted yet. */
static void create_one_long_transfer(void)
{
    create_world(0);
    count = 1;
    for (int sending = 0; sending < 2; sending++) {
        operation_t *operation = world.ends[!sending].operations[sending];

        world.ends[sending].machine.chunk_size = MOST_BYTES;
        world.ends[sending].machine.stripes = 0;
        prepare(operation, sending, MOST_BYTES, 1);
        prepare(world.ends[sending].operations[sending], sending, 0, 1);
        operation->registrable = ALL_STRIPES;
        operation->transfer.stamp = 0;
        fire_event(operation);
    }
}

TEST(an_early_offer_saves_the_announcement)
{
    create_one_long_transfer();
    submit(&world.ends[1], false);
    advance(&world.ends[1]);
    assert_true(deliver(&world.ends[1], 0));
    run(INT32_MAX);
    assert_int_equal(assert_all_is_over(), 0);
    assert_int_equal(world.headers[XGDR_ANNOUNCE], 0);
    assert_int_equal(world.headers[XGDR_OFFER], 1);
    assert_int_equal(world.writes, 1);
}

/* End 0 has so many sends of one length for end 1, none submitted yet. */
static void create_stream(int transfers, size_t bytes, unsigned registrable, bool on_device)
{
    create_world(0);
    count = transfers;
    for (int i = 0; i < 2 * count; i++) {
        const bool sending = i % 2;
        operation_t *operation = &world.ends[!sending].operations[sending][i / 2];

        prepare(&world.ends[sending].operations[sending][i / 2], sending, 0, 1);
        prepare(operation, sending, bytes, i / 2);
        fire_event(operation);
        operation->registrable = registrable;
        operation->transfer.on_device = on_device;
        operation->tried = false;
    }
    world.ends[0].spare_chunks = 2 * MOST_OPERATIONS;
    world.ends[0].machine = world.ends[1].machine = (xgdr_machine_t){
        .chunk_size = MOST_BYTES, .staging_size = MOST_BYTES, .stripe_size = MOST_BYTES / STRIPES};
}

TEST(stripes_share_long_transfers_and_take_turns_with_short_ones)
{
    const size_t lengths[] = {MOST_BYTES, 2 * MOST_BYTES / STRIPES, 5};
    const int writes_of_each[] = {STRIPES, 2, 1}, transfers = 4 * STRIPES;

    for (size_t i = 0; i < LENGTH(lengths); i++) {
        create_stream(transfers, lengths[i], ALL_STRIPES, false);
        world.ends[1].machine.stripes = ALL_STRIPES;
        run(INT32_MAX);
        assert_int_equal(assert_all_is_over(), 0);
        assert_int_equal(world.writes, transfers * writes_of_each[i]);
        for (int stripe = 0; stripe < STRIPES; stripe++) {
            assert_int_equal(world.bytes_on[stripe], transfers * lengths[i] / STRIPES);
        }
    }
}

/* Only messages travel: no copy ends, and no chunk is completed. */
TEST(a_whole_window_is_in_flight_at_once)
{
    for (int staged = 0; staged < 2; staged++) {
        end_t *sender = &world.ends[0], *receiver = &world.ends[1];

        create_stream(MOST_OPERATIONS, MOST_BYTES, staged ? 0 : ALL_STRIPES, true);
        while (submit(sender, true) || submit(receiver, false) || advance(sender) ||
               advance(receiver) || deliver(receiver, 0) || (staged && deliver(sender, 0))) {
        }
        assert_int_equal(world.writes, staged ? 0 : XGDR_WINDOW);
        assert_int_equal(sender->copies_started, staged ? XGDR_STAGING_DEPTH : 0);
        run(INT32_MAX);
        assert_int_equal(assert_all_is_over(), 0);
    }
}

/* End 0 sends and is gone, before end 1 has started any receive. */
TEST(what_has_arrived_outlives_its_sender)
{
    for (int seed = 0; seed < ROUNDS / 10; seed++) {
        end_t *sender = &world.ends[0], *receiver = &world.ends[1];

        create_world(seed);
        sender->machine.short_size = receiver->machine.peer_short_size = MOST_BYTES;
        const int sent = below(count + 1);

        for (int i = 0; i < sent; i++) {
            xgdr_transfer_t *send = &sender->operations[true][i].transfer;

            send->on_device = send->synchronous = false;
            fire_event(&sender->operations[true][i]);
            submit(sender, true);
            while (advance(sender) || deliver(sender, 0) || complete(sender)) {
            }
        }
        sender->is_down = receiver->is_down = true;
        advance(receiver);
        run(INT32_MAX);
        assert_all_is_over();
        for (int i = 0; i < count; i++) {
            const operation_t *receive = &receiver->operations[false][i];

            if (i < sent || receive->transfer.bytes > 0) {
                assert_int_equal(receive->fault, i < sent ? XGDR_SOUND : XGDR_PEER_LOST);
            }
        }
    }
}

TEST(headers_that_do_not_fit_are_refused)
{
    static const char payload[MOST_BYTES];
    static const struct {
        xgdr_header_t header;
        size_t payload_bytes;
    } bad[] = {
        {{.kind = XGDR_STOPPED + 1}, 0},
        {{.kind = XGDR_ANNOUNCE, .bytes = 0}, 0},
        {{.kind = XGDR_SHORT, .bytes = 4}, 5},
        {{.kind = XGDR_SHORT, .bytes = MOST_BYTES}, MOST_BYTES},
        {{.kind = XGDR_OFFER, .bytes = MOST_BYTES, .length = 0}, 0},
        {{.kind = XGDR_OFFER, .bytes = MOST_BYTES, .length = 1, .stripe = XGDR_MAX_STRIPES}, 0},
        {{.kind = XGDR_OFFER, .bytes = MOST_BYTES, .length = MOST_BYTES + 1}, 0}};

    for (size_t i = 0; i < LENGTH(bad); i++) {
        create_one_long_transfer();
        xgdr_machine_hear(&world.ends[0].machine, &bad[i].header, payload, bad[i].payload_bytes);
        run(INT32_MAX);
        assert_all_is_over();
        assert_int_equal(world.ends[0].machine.fault, XGDR_BAD_HEADER);
        assert_int_equal(world.writes, 0);
    }
}

/* Its own send was empty, and the next one's payload has the length that it expects. */
TEST(a_receive_on_the_spot_takes_no_later_payload)
{
    static const char payload[4];
    xgdr_machine_t *machine = &world.ends[0].machine;
    char buffer[sizeof payload];

    create_world(0);
    machine->peer_short_size = sizeof payload;
    xgdr_machine_hear(machine,
                      &(xgdr_header_t){.kind = XGDR_SHORT, .sequence = 1, .bytes = sizeof payload},
                      payload, sizeof payload);
    assert_int_equal(machine->fault, XGDR_SOUND);
    assert_int_equal(xgdr_machine_try_receive(machine, buffer, sizeof buffer, 0),
                     XGDR_NEEDS_OPERATION);
    xgdr_machine_clear(machine);
}

TEST(a_chunk_beyond_the_offer_is_refused)
{
    create_one_long_transfer();
    submit(&world.ends[1], false);
    advance(&world.ends[1]);
    xgdr_machine_landed(&world.ends[1].machine, 0, MOST_BYTES + 1, false);
    run(INT32_MAX);
    assert_all_is_over();
    assert_int_equal(world.ends[1].operations[false][0].fault, XGDR_BAD_HEADER);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(everything_arrives_in_order),
        cmocka_unit_test(a_failing_service_drains_both_ends),
        cmocka_unit_test(breaking_drains_both_ends),
        cmocka_unit_test(a_lost_link_drains_both_ends),
        cmocka_unit_test(another_length_fails_both_ends),
        cmocka_unit_test(another_stamp_fails_both_ends),
        cmocka_unit_test(an_early_offer_saves_the_announcement),
        cmocka_unit_test(stripes_share_long_transfers_and_take_turns_with_short_ones),
        cmocka_unit_test(a_whole_window_is_in_flight_at_once),
        cmocka_unit_test(what_has_arrived_outlives_its_sender),
        cmocka_unit_test(headers_that_do_not_fit_are_refused),
        cmocka_unit_test(a_receive_on_the_spot_takes_no_later_payload),
        cmocka_unit_test(a_chunk_beyond_the_offer_is_refused),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
