/* The fast path's pure parts: segments, the watch over a handshake, and the closing. */
#include "proxy/fast/closing.h"
#include "proxy/fast/handshake.h"
#include "tests/unit/unit.h"

#define CLIENT_ISN 0xfffffff0U
#define SERVER_ISN 0x7ffffff0U
#define ROUNDS 3000
#define STEPS 40

static struct rng rng;

static struct endpoint endpoint_of(const char *text)
{
    struct endpoint at;

    assert_true(endpoint_parse(span_str(text), &at));
    return at;
}

static void a_segment_reads_back_with_a_right_checksum(void **state)
{
    static const char *const ends[][2] = {{"192.0.2.1:443", "192.0.2.2:40000"},
                                          {"[2001:db8::1]:443", "[2001:db8::2]:40000"}};

    (void)state;
    for (size_t i = 0; i < 2 * ARRAY_LEN(ends); i++) {
        struct segment written = {.source = endpoint_of(ends[i / 2][0]),
                                  .destination = endpoint_of(ends[i / 2][1]),
                                  .seq = 0xfedcba98,
                                  .ack = 7,
                                  .flags = TH_ACK,
                                  .has_stamps = i % 2,
                                  .stamp = 5,
                                  .payload = span_str("seven..")},
                       read;
        uint8_t buffer[128];
        struct writer out = writer_of(buffer, sizeof(buffer));

        segment_write(&written, &out);
        assert_true(segment_parse(writer_span(&out), out.len, &read));
        assert_true(read.plain && read.seq == written.seq && read.has_stamps == i % 2);
        assert_true(span_is(read.payload, "seven..") && read.length == 7);

        /* The addresses lie right before the TCP header. */
        size_t addresses = i < 2 ? 12 : 8, tcp = i < 2 ? 20 : 40;

        assert_int_equal(internet_checksum(span_skip(writer_span(&out), addresses),
                                           IPPROTO_TCP + (uint32_t)(out.len - tcp)),
                         0);
        for (size_t len = 0; len < out.len; len++) {
            assert_false(segment_parse(span_of(buffer, len), len, &read));
            assert_true(!segment_parse(span_of(buffer, len), out.len, &read) ||
                        (read.length == 7 && read.payload.len < 7));
        }
    }
}

static size_t write_hello(const char *name, uint8_t *buffer, size_t size)
{
    static const uint8_t random[32];
    struct writer out = writer_of(buffer, size);
    uint16_t len = (uint16_t)strlen(name), body = 2 + 32 + 1 + 4 + 2 + 2 + 9 + len;

    writer_put(&out, span_of("\x16\3\1", 3));
    writer_u16(&out, body + 4);
    writer_u32(&out, 1U << 24 | body);
    writer_u16(&out, 0x0303);
    writer_put(&out, span_of(random, sizeof(random)));
    writer_put(&out, span_of("\0\0\2\x13\1\1\0", 7));
    writer_u16(&out, len + 9);
    writer_u32(&out, len + 5);
    writer_u16(&out, len + 3);
    writer_u8(&out, 0);
    writer_u16(&out, len);
    writer_str(&out, name);
    return out.len;
}

/* A connection, with a server that takes bytes in order and a path that loses some. */
struct world {
    struct handshake handshake;
    uint8_t good[128], evil[128], got[512];
    uint32_t size, got_len;
    bool judged, ended, open;
    unsigned losses; /* of a hundred */
};

static void arrive(struct world *world, const struct segment *segment)
{
    uint32_t at = segment->seq - (CLIENT_ISN + 1);

    if (segment->payload.len == 0)
        return;
    /* Whatever passes, lost or not, is part of the hello that was judged. */
    assert_true(world->judged && at + segment->payload.len <= world->size);
    assert_memory_equal(segment->payload.data, world->good + at, segment->payload.len);
    if (rng_below(&rng, 100) >= world->losses && at <= world->got_len &&
        at + segment->payload.len > world->got_len)
        world->got_len = at + (uint32_t)segment->payload.len;
}

static void send_own(struct world *world)
{
    struct segment own;

    while (handshake_next(&world->handshake, 16, &own))
        arrive(world, &own);
}

static void client_sends(struct world *world, const uint8_t *hello, uint32_t from, uint32_t to,
                         uint32_t shift)
{
    struct segment segment = {.seq = CLIENT_ISN + 1 + from + shift,
                              .ack = SERVER_ISN + 1,
                              .flags = TH_ACK,
                              .plain = true,
                              .payload = span_of(hello + from, to - from),
                              .length = to - from};
    struct step step;
    enum turn turn = handshake_client(&world->handshake, &segment, &step);

    if (turn == TURN_JUDGE && step.has_name && span_is(hostname_span(&step.name), "good.test")) {
        /* Shifted pieces may have changed what is not the name. */
        memcpy(world->good, world->handshake.bytes, world->size);
        world->judged = true;
        handshake_accept(&world->handshake, (uint32_t)step.count);
        turn = handshake_client(&world->handshake, &segment, &step);
    }
    world->ended = turn != TURN_PASS && turn != TURN_DROP;
    if (turn == TURN_PASS)
        arrive(world, &segment);
    if (!world->ended)
        send_own(world);
}

static void server_answers(struct world *world)
{
    uint8_t hello[48] = {0x16, 3, 3, 0, 43, 2, 0, 0, 39, 3, 3};
    uint32_t length = world->got_len == world->size ? sizeof(hello) : 0;
    struct segment segment = {.seq = SERVER_ISN + 1,
                              .ack = CLIENT_ISN + 1 + world->got_len,
                              .flags = TH_ACK,
                              .plain = true,
                              .payload = span_of(hello, length),
                              .length = length};
    struct step step;

    world->open = handshake_server(&world->handshake, &segment, &step) == TURN_OPEN;
    assert_int_equal(world->open, length > 0);
}

static void begin(struct world *world)
{
    struct segment answer = {.seq = SERVER_ISN,
                             .ack = CLIENT_ISN + 1,
                             .flags = TH_SYN | TH_ACK,
                             .window = 1000,
                             .plain = true};
    struct step step;

    *world = (struct world){.losses = rng_below(&rng, 60)};
    world->size = (uint32_t)write_hello("good.test", world->good, sizeof(world->good));
    write_hello("evil.test", world->evil, sizeof(world->evil));
    assert_true(handshake_begin(
        &world->handshake, &(struct segment){.seq = CLIENT_ISN, .flags = TH_SYN, .plain = true}));
    assert_int_equal(handshake_server(&world->handshake, &answer, &step), TURN_PASS);
}

static void take_step(struct world *world, bool hostile)
{
    uint32_t from = rng_below(&rng, 2) ? rng_below(&rng, world->size) : 0;
    uint32_t to = rng_below(&rng, 2) ? from + 1 + rng_below(&rng, world->size - from) : world->size;

    if (rng_below(&rng, 4) == 0)
        server_answers(world);
    else
        client_sends(world, hostile && rng_below(&rng, 3) == 0 ? world->evil : world->good, from,
                     to, hostile && rng_below(&rng, 9) == 0 ? rng_below(&rng, 9) - 4 : 0);
}

static void the_server_gets_only_the_hello_that_was_judged(void **state)
{
    unsigned opened = 0, ended = 0;

    (void)state;
    rng.state = 7;
    for (int round = 0; round < ROUNDS; round++) {
        struct world world;

        begin(&world);
        for (int i = 0; i < STEPS && !world.ended && !world.open; i++)
            take_step(&world, true);
        opened += world.open;
        ended += world.ended;
        handshake_end(&world.handshake);
    }
    assert_true(opened > ROUNDS / 20 && ended > ROUNDS / 20);
}

/* The client sends again only what nobody has acknowledged. */
static void an_honest_hello_arrives_however_it_is_cut_and_lost(void **state)
{
    (void)state;
    rng.state = 8;
    for (int round = 0; round < ROUNDS; round++) {
        struct world world;

        begin(&world);
        for (uint32_t i = rng_below(&rng, STEPS); i > 0 && !world.open; i--)
            take_step(&world, false);
        world.losses = 0;
        if (!world.judged || world.handshake.taken < world.size)
            client_sends(&world, world.good, world.handshake.taken, world.size, 0);
        handshake_resend(&world.handshake);
        send_own(&world);
        server_answers(&world);
        assert_true(world.open && !world.ended);
        handshake_end(&world.handshake);
    }
}

static void the_last_packets_give_the_counts_past_4_gib(void **state)
{
    const uint64_t out = 1000, in = (UINT64_C(5) << 30) + 3;
    uint32_t out_end = CLIENT_ISN + 1 + (uint32_t)out, in_end = SERVER_ISN + 1 + (uint32_t)in;
    struct segment fin = {.seq = out_end, .ack = in_end - 100, .flags = TH_FIN | TH_ACK};
    struct segment data = {.seq = out_end, .ack = in_end + 1, .flags = TH_ACK, .length = 9};
    struct segment again = {.seq = in_end - 100, .ack = out_end + 1, .flags = TH_ACK, .length = 50};
    struct segment last = {.seq = in_end + 1, .ack = out_end + 1, .flags = TH_ACK};
    struct closing closing = {0};

    (void)state;
    assert_true(closing_take(&closing, OUTWARD, &fin));
    assert_false(closing_take(&closing, OUTWARD, &data));
    assert_true(closing_take(&closing, INWARD, &again) && closing_take(&closing, INWARD, &last));
    assert_false(closing_is_done(&closing)); /* the client still lacks some bytes */
    data.length = 0;
    assert_true(closing_take(&closing, OUTWARD, &data) && closing_is_done(&closing));
    assert_int_equal(closing_count(&closing, OUTWARD, CLIENT_ISN + 1, 0), out);
    assert_int_equal(closing_count(&closing, INWARD, SERVER_ISN + 1, in + 90000000), in);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_segment_reads_back_with_a_right_checksum),
        cmocka_unit_test(the_server_gets_only_the_hello_that_was_judged),
        cmocka_unit_test(an_honest_hello_arrives_however_it_is_cut_and_lost),
        cmocka_unit_test(the_last_packets_give_the_counts_past_4_gib),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
