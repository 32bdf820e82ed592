/* Connections that are still watched, on their way to a daemon that takes over. */
#include "base/cursor.h"
#include "proxy/fast/internal.h"

/* It changes with the meaning of any field below. Handshakes of another format are reset. */
#define FORMAT 1

/* Replacing the rules has dropped what was queued, and a SYN is repeated only after a second. */
#define ANSWER_MS 3500

#define FIELD(member)                                                                              \
    {                                                                                              \
        offsetof(struct watch, member), sizeof(((struct watch *)0)->member)                        \
    }
#define END_FIELDS(end) FIELD(end.start), FIELD(end.stamp), FIELD(end.window), FIELD(end.ended)

/* In this order, in the host's byte order, and then the client's bytes. */
static const struct field {
    size_t offset, size;
} FIELDS[] = {
    END_FIELDS(handshake.client),
    END_FIELDS(handshake.server),
    FIELD(handshake.tls.hello.offset),
    FIELD(handshake.tls.hello.payload),
    FIELD(handshake.tls.hello.header),
    FIELD(handshake.tls.answer.message_at),
    FIELD(handshake.tls.answer.message_len),
    FIELD(handshake.tls.answer.record_left),
    FIELD(handshake.tls.answer.record_type),
    FIELD(handshake.tls.answer.header_len),
    FIELD(handshake.tls.answer.header),
    FIELD(handshake.tls.answer.own_random),
    FIELD(handshake.tls.state),
    FIELD(handshake.tls.server_lost),
    FIELD(handshake.answered),
    FIELD(handshake.has_stamps),
    FIELD(handshake.owes_ack),
    FIELD(handshake.filled),
    FIELD(handshake.passed),
    FIELD(handshake.credit),
    FIELD(handshake.hello_end),
    FIELD(handshake.taken),
    FIELD(handshake.sent),
    FIELD(handshake.released),
    FIELD(handshake.acked),
    FIELD(handshake.heard),
    FIELD(deadline),
    FIELD(packets),
    FIELD(deferred),
};

_Static_assert(sizeof(struct handshake) == (sizeof(void *) == 8 ? 152 : sizeof(struct handshake)),
               "a new member belongs in FIELDS, with a new FORMAT");

static const char DIGITS[] = "0123456789abcdef";

static void put_hex(struct writer *out, struct span bytes)
{
    for (size_t i = 0; i < bytes.len; i++) {
        writer_u8(out, (uint8_t)DIGITS[bytes.data[i] >> 4]);
        writer_u8(out, (uint8_t)DIGITS[bytes.data[i] & 15]);
    }
}

static bool take_hex(struct cursor *in, uint8_t *out, size_t count)
{
    for (size_t i = 0; i < 2 * count; i++) {
        uint8_t digit;
        const char *found = cursor_u8(in, &digit) && digit ? strchr(DIGITS, digit) : NULL;

        if (!found)
            return false;
        out[i / 2] = (uint8_t)((i % 2 ? out[i / 2] << 4 : 0) | (found - DIGITS));
    }
    return true;
}

static json_t *describe(const struct passage *passage)
{
    const struct watch *watch = passage->watch;
    size_t size = 2 * (sizeof(*watch) + watch->handshake.filled);
    AUTO_FREE char *hex = malloc(size);
    struct writer out = writer_of(hex, hex ? size : 0);

    for (size_t i = 0; i < ARRAY_LEN(FIELDS); i++)
        put_hex(&out, span_of((const uint8_t *)watch + FIELDS[i].offset, FIELDS[i].size));
    put_hex(&out, span_of(watch->handshake.bytes, watch->handshake.filled));
    return json_pack("{s:I, s:s, s:s, s:s*, s:b, s:s%}", "owner",
                     (json_int_t)passage->lodger->sandbox->owner, "client",
                     endpoint_text(&passage->course.client).text, "server",
                     endpoint_text(&passage->course.server).text, "name",
                     passage->named ? passage->entry->name.text : NULL, "judged", passage->logged,
                     "state", hex, out.len);
}

json_t *fast_give_handshakes(const struct fast *fast)
{
    AUTO_JSON json_t *all = json_array();

    MAP_FOREACH(struct passage, passage, &fast->passages)
        if (passage->watch && !passage->watch->refused &&
            json_array_append_new(all, describe(passage)) != 0)
            return NULL;
    return json_pack("{s:i, s:O}", "format", FORMAT, "connections", all);
}

/* If it succeeds, the handshake's bytes are the caller's. */
static bool read_watch(const char *state, struct watch *watch)
{
    struct cursor in = cursor_of(span_str(state));
    struct handshake *h = &watch->handshake;

    for (size_t i = 0; i < ARRAY_LEN(FIELDS); i++)
        if (!take_hex(&in, (uint8_t *)watch + FIELDS[i].offset, FIELDS[i].size))
            return false;
    if (h->filled > HANDSHAKE_BYTES_MAX || h->passed > h->filled || h->hello_end > h->passed)
        return false;
    h->capacity = h->filled;
    if (!h->filled || ((h->bytes = malloc(h->filled)) && take_hex(&in, h->bytes, h->filled)))
        return true;
    handshake_end(h);
    return false;
}

/* A name that was still being looked up is judged from the start. */
static void carry_on(struct passage *passage, const struct watch *watch, const char *name,
                     bool judged)
{
    struct step hello = {.has_name = true};

    passage->watch->handshake.bytes = watch->handshake.bytes;
    passage->watch->deadline = watch->deadline;
    passage->watch->packets = watch->packets;
    passage->watch->deferred = watch->deferred;
    if (!timer_start(&passage->watch->timer, watch->handshake.answered ? 0 : ANSWER_MS) ||
        (name && !hostname_parse(span_str(name), &hello.name))) {
        watch_reset(passage);
    } else if (name && judged) {
        passage->entry->name = hello.name;
        passage->named = passage->logged = true;
    } else if (name && name_judge(passage, &hello) == NAMING_PASSES) {
        watch_resume(passage);
    }
}

static void take_handshake(struct fast *fast, json_t *value)
{
    const char *client, *server, *state, *name = NULL;
    struct watch watch = {0};
    struct handshake *h = &watch.handshake;
    json_int_t owner;
    int judged;

    if (json_unpack(value, "{s:I, s:s, s:s, s?s, s:b, s:s}", "owner", &owner, "client", &client,
                    "server", &server, "name", &name, "judged", &judged, "state", &state) != 0 ||
        !endpoint_parse(span_str(client), &h->client.at) ||
        !endpoint_parse(span_str(server), &h->server.at) || !read_watch(state, &watch))
        return;

    struct course course = {h->client.at, h->server.at};
    struct sandbox *sandbox = directory_find(fast->config.dns->directory, &course.client.ip);
    struct lodger *lodger = sandbox && sandbox->owner == owner &&
                                    !map_get(&fast->passages, span_of(&course, sizeof(course)))
                                ? lodger_for(fast, sandbox)
                                : NULL;
    struct handshake bare = *h;

    bare.bytes = NULL;

    struct passage *passage = lodger ? passage_begin(fast, lodger, &bare) : NULL;

    sandbox_unref(sandbox);
    if (passage)
        carry_on(passage, &watch, name, judged);
    else
        handshake_end(h);
}

void fast_take_handshakes(struct fast *fast, const json_t *handshakes)
{
    const json_t *all = json_object_get(handshakes, "connections");

    if (json_integer_value(json_object_get(handshakes, "format")) != FORMAT)
        return;
    for (size_t i = 0; i < json_array_size(all); i++)
        take_handshake(fast, json_array_get(all, i));
    MAP_FOREACH(struct lodger, lodger, &fast->lodgers)
        fast_recheck(fast, lodger->sandbox);
}

void fast_abandon(struct fast *fast)
{
    if (!fast)
        return;
    MAP_FOREACH(struct lodger, lodger, &fast->lodgers) {
        for (struct passage *passage = LIST_FIRST(&lodger->passages), *next; passage;
             passage = next) {
            next = LIST_NEXT(passage, link);
            passage->entry = NULL; /* the ledger is the other's */
            passage_free(passage);
        }
    }
    fast_free(fast);
}
