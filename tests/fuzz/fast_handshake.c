/*
 * The fast path's watch, under any order of segments: the server gets one stream, and no hello in
 * it but a judged one. The input is "MOVES~~~the client's stream~~~the server's". A move is five
 * bytes: who sends and how, the TCP flags, where it starts and what it acknowledges (each counted
 * from where an honest end would), and its length.
 */
#include "proxy/fast/handshake.h"
#include "tests/fuzz/fuzz.h"

#define STREAM_MAX 8192
#define CLIENT_START (UINT32_MAX - 40) /* so that its numbers wrap */
#define SERVER_START 7000U

enum {
    FROM_SERVER = 1,
    ALTERED = 2,  /* its first byte is not the stream's */
    DEFERRED = 4, /* a hello in it has to wait for its verdict */
    RESUMES = 8,  /* before it, the hello that waits is accepted */
    RESENDS = 16, /* before it, the timer fires */
    NOT_PLAIN = 32,
    CUT_SHORT = 64,
    LONG = 128,
};

struct trial {
    struct handshake handshake;
    struct span streams[2];
    uint32_t next[2];
    uint32_t deferred;

    struct hello {
        uint32_t at;
        struct step step;
    } waiting, judged[2];
    size_t judged_count;

    /* What has left for the server. */
    uint8_t wire[STREAM_MAX];
    bool left[STREAM_MAX];
    uint32_t reach;
};

static void accept_waiting(struct trial *trial)
{
    assert_true(trial->judged_count < ARRAY_LEN(trial->judged));
    trial->judged[trial->judged_count++] = trial->waiting;
    handshake_accept(&trial->handshake, (uint32_t)trial->waiting.step.count);
    trial->deferred = 0;
}

/* The bytes up to `end` are accepted hellos, and whole records of other kinds between them. */
static void assert_judged(const struct trial *trial, uint32_t end)
{
    struct span stream = span_of(trial->handshake.bytes, trial->handshake.filled);
    struct client_hello hello;
    struct tls_record record;

    for (size_t at = 0, next = 0; at < end;) {
        struct cursor in = cursor_of(span_skip(stream, at));

        if (next < trial->judged_count && trial->judged[next].at == at) {
            assert_int_equal(sni_parse(cursor_rest(&in), &hello), SNI_OK);
            assert_string_equal(hello.has_name ? hello.name.text : "",
                                trial->judged[next++].step.name.text);
            at += hello.size;
        } else if (at && tls_read_record(&in, &record) && record.type != TLS_HANDSHAKE) {
            at += TLS_RECORD_HEADER + record.len;
        } else {
            fail_msg("the record at %zu has passed unjudged", at);
        }
    }
}

static void deliver(struct trial *trial, const struct segment *segment)
{
    uint32_t at = segment->seq - CLIENT_START;

    if (!segment->payload.len)
        return;
    assert_true(at + (uint64_t)segment->payload.len <= trial->handshake.filled);
    assert_memory_equal(segment->payload.data, trial->handshake.bytes + at, segment->payload.len);
    for (size_t i = 0; i < segment->payload.len; i++, at++) {
        assert_true(!trial->left[at] || trial->wire[at] == segment->payload.data[i]);
        trial->wire[at] = segment->payload.data[i];
        trial->left[at] = true;
    }
    trial->reach = at > trial->reach ? at : trial->reach;
    assert_judged(trial, at);
}

static void send_own(struct trial *trial, size_t most)
{
    struct segment segment;

    while (handshake_next(&trial->handshake, most, &segment)) {
        if (segment.destination.port == 443)
            deliver(trial, &segment);
        else
            assert_true(segment.ack - CLIENT_START <= trial->handshake.filled);
    }
}

static enum turn from_client(struct trial *trial, const struct segment *segment, uint8_t how)
{
    struct handshake *handshake = &trial->handshake;
    struct step step;
    enum turn turn;

    while ((turn = handshake_client(handshake, segment, &step)) == TURN_JUDGE) {
        trial->waiting = (struct hello){handshake->passed, step};
        if (trial->deferred || (how & DEFERRED)) {
            handshake_defer(handshake, trial->deferred = (uint32_t)step.count);
            return TURN_DROP;
        }
        accept_waiting(trial);
    }
    if (turn == TURN_PASS || turn == TURN_OPEN) {
        assert_true(segment->plain && segment->length == segment->payload.len);
        deliver(trial, segment);
    }
    return turn;
}

static enum turn make_move(struct trial *trial, const uint8_t move[5])
{
    uint8_t how = move[0], side = how & FROM_SERVER, copy[16 * UINT8_MAX + 1] = {0};
    uint32_t at = trial->next[side] + (uint32_t)(int8_t)move[2];
    struct span payload =
        span_head(span_skip(trial->streams[side], at), (size_t)move[4] * (how & LONG ? 16 : 1));
    struct segment segment = {
        .flags = move[1],
        .window = 1000,
        .seq = (side ? SERVER_START : CLIENT_START) + at,
        .ack = (side ? CLIENT_START + trial->reach : SERVER_START + trial->handshake.heard) +
               (uint32_t)(int8_t)move[3],
        .payload = span_of(memcpy(copy, payload.data, payload.len), payload.len),
        .length = (uint32_t)payload.len + (how & CUT_SHORT ? 1 : 0),
        .plain = !(how & NOT_PLAIN),
    };

    copy[0] ^= how & ALTERED;
    if (payload.len)
        trial->next[side] = at + (uint32_t)payload.len;
    if (how & RESENDS)
        handshake_resend(&trial->handshake);
    if ((how & RESUMES) && trial->deferred)
        accept_waiting(trial);
    return side ? handshake_server(&trial->handshake, &segment, &(struct step){0})
                : from_client(trial, &segment, how);
}

/* Unless both ends have closed, the server has all of a judged hello and has agreed to it. */
static void check_open(const struct trial *trial)
{
    const struct handshake *handshake = &trial->handshake;

    if (handshake->client.ended && handshake->server.ended)
        return;
    assert_true(trial->judged_count && tls_watch_is_agreed(&handshake->tls));
    assert_true(trial->reach >= handshake->hello_end);
}

void fuzz_handshake(struct span bytes, uint8_t knob)
{
    struct segment syn = {
        .seq = CLIENT_START - 1, .flags = TH_SYN, .plain = true, .destination.port = 443};
    struct cursor moves = cursor_of(next_section(&bytes));
    struct trial trial = {0};
    enum turn turn = TURN_PASS;

    trial.streams[0] = span_head(next_section(&bytes), STREAM_MAX);
    trial.streams[1] = bytes;
    assert_true(handshake_begin(&trial.handshake, &syn));
    for (struct span move; turn <= TURN_PASS && cursor_take(&moves, 5, &move);) {
        turn = make_move(&trial, move.data);
        if (turn <= TURN_PASS)
            send_own(&trial, 16 * piece_size(knob));
    }
    if (turn == TURN_OPEN)
        check_open(&trial);
    handshake_end(&trial.handshake);
}
