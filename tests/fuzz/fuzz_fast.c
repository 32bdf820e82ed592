/* Packets, and the fast path's stream logic. Here: all but the handshake. */
#include <stdio.h>

#include "base/cursor.h"
#include "base/file.h"
#include "nft/packet.h"
#include "proxy/fast/closing.h"
#include "proxy/fast/ledger.h"
#include "tests/fuzz/fuzz.h"

static void check_written(const struct segment *segment)
{
    static uint8_t room[SEGMENT_HEADERS_MAX + UINT16_MAX];
    struct writer out = writer_of(room, SEGMENT_HEADERS_MAX + segment->payload.len);
    struct segment again = {0};

    segment_write(segment, &out);
    assert_true(!out.overflow && segment_parse(writer_span(&out), out.len, &again) && again.plain);
    assert_memory_equal(&again.source, &segment->source, sizeof(again.source));
    assert_memory_equal(&again.destination, &segment->destination, sizeof(again.destination));
    assert_true(again.seq == segment->seq && again.ack == segment->ack &&
                again.flags == segment->flags && again.has_stamps == segment->has_stamps);
    assert_same_bytes(again.payload, segment->payload);
}

/* The queue's reader and the log's agree. The knob is how much of the packet was not copied. */
static void fuzz_packet(struct span bytes, uint8_t knob)
{
    struct segment segment;
    struct packet packet;
    bool logged = packet_parse(bytes, &packet);

    if (!segment_parse(bytes, bytes.len + knob, &segment))
        return;
    assert_true(logged && packet.proto == PROTO_TCP && packet.sequence == segment.seq);
    assert_memory_equal(&packet.source, &segment.source, sizeof(packet.source));
    assert_memory_equal(&packet.destination, &segment.destination, sizeof(packet.destination));
    assert_int_equal(segment.length, segment.payload.len + knob);
    check_written(&segment);

    AUTO_FREE uint8_t *copy = malloc(bytes.len);

    if (copy && knob == 0)
        segment_seal(memcpy(copy, bytes.data, bytes.len), bytes.len, &segment);
}

/* Once a close has begun, none of the client's bytes pass. */
static void fuzz_closing(struct span bytes, uint8_t knob)
{
    struct cursor in = cursor_of(bytes);
    struct closing closing = {0};
    struct segment segment = {0};
    uint64_t estimate = (uint64_t)knob << 28;
    bool begun = false;

    while (cursor_u8(&in, &segment.flags) && cursor_uint(&in, 1, &segment.length) &&
           cursor_u32(&in, &segment.seq) && cursor_u32(&in, &segment.ack)) {
        enum direction direction = segment.flags & 0x80 ? INWARD : OUTWARD;
        bool passes = closing_take(&closing, direction, &segment);

        assert_false(passes && begun && direction == OUTWARD && segment.length);
        begun |= passes && !(segment.flags & TH_RST);
        assert_true(!closing_is_done(&closing) || closing_knows(&closing));
        assert_true(closing_count(&closing, direction, 1, estimate) <= estimate + INT32_MAX);
    }
}

static bool keep_entry(void *context, struct ledger_entry *entry)
{
    struct hostname name;

    assert_true(hostname_parse(span_str(entry->name.text), &name));
    assert_true(hostname_equal(&name, &entry->name));
    ++*(size_t *)context;
    return true;
}

/* A damaged ledger gives only whole names, and no entry that is in use is given out again. */
static void fuzz_ledger(struct span bytes, uint8_t knob)
{
    struct ledger ledger;
    struct error err;
    char path[] = "/dev/shm/weir-fuzz-XXXXXX";
    AUTO_CLOSE int fd = mkstemp(path);
    size_t kept = 0;

    assert_true(fd >= 0 && write_all(fd, bytes) && ledger_open(&ledger, path, &err));
    unlink(path);
    ledger_sift(&ledger, keep_entry, &kept);
    for (unsigned i = 0; i < knob; i++, kept++) {
        struct ledger_entry *entry = ledger_take(&ledger);

        if (!entry || entry == ledger.entries || entry->owner)
            abort();
        entry->owner = 1;
    }
    assert_int_equal(1 + kept + ledger.unused.count, ledger.count);
    ledger_close(&ledger);
}

const struct part PARTS[] = {
    {'h', fuzz_handshake}, {'p', fuzz_packet}, {'c', fuzz_closing}, {'l', fuzz_ledger}, {0},
};
