/*
 * Follows the packets of one connection from its SYN until the kernel can have it. No I/O.
 *
 * The server must get no first bytes but judged ones. So there is one SYN and one answer to it, and
 * every byte of the client's is kept: a segment passes only if all its bytes have been judged and
 * equal the first copy. The connection opens once the server has acknowledged the hello and sent a
 * real ServerHello.
 *
 * A segment with part of a hello cannot pass, and the client may send no more until it hears back.
 * So weir acknowledges such bytes in the server's name and, once they are judged, sends them in the
 * client's. After every call, send what handshake_next() gives.
 */
#pragma once

#include "nft/segment.h"
#include "sni/watch.h"

/* Of the client's bytes. What lies beyond is dropped until the connection is open. */
#define HANDSHAKE_BYTES_MAX (2 * STEP_WINDOW)

enum turn {
    TURN_DROP,
    TURN_PASS,
    TURN_JUDGE,      /* a hello is whole: accept it and show the segment again, or defer it */
    TURN_OPEN,       /* the segment passes, and so may all that follow */
    TURN_REFUSE,     /* the connection must end: the step says why */
    TURN_NOT_TLS,    /* likewise */
    TURN_ABANDON,    /* the client has given up */
    TURN_RESET,      /* the server has: the segment passes, as the last */
    TURN_UNANSWERED, /* the server would not take the SYN, or not in a plain way */
};

/* What is known of one end. */
struct handshake_end {
    struct endpoint at;
    uint32_t start; /* the sequence number of its first byte */
    uint32_t stamp;
    uint16_t window;
    bool ended; /* its FIN has passed */
};

struct handshake {
    struct handshake_end client, server;
    struct tls_watch tls;
    bool answered, has_stamps, owes_ack;

    /* The client's bytes, and offsets into them. */
    uint8_t *bytes;
    uint32_t capacity, filled;
    uint32_t passed;    /* judged */
    uint32_t credit;    /* of a record that has begun to pass */
    uint32_t hello_end; /* of the last hello that was accepted */
    uint32_t taken;     /* weir sees to it that the server gets these */
    uint32_t sent;      /* by weir */
    uint32_t released;  /* towards the server, by either */
    uint32_t acked;     /* by the server */

    uint32_t heard; /* the server's bytes */
};

/* Fails if the segment is anything but a plain SYN with no data. */
MUST_USE bool handshake_begin(struct handshake *handshake, const struct segment *syn);
void handshake_end(struct handshake *handshake);

enum turn handshake_client(struct handshake *handshake, const struct segment *segment,
                           struct step *step);
enum turn handshake_server(struct handshake *handshake, const struct segment *segment,
                           struct step *step);

/* `count` is that of the step which came with TURN_JUDGE. A deferred hello may be accepted later.
 */
void handshake_accept(struct handshake *handshake, uint32_t count);
void handshake_defer(struct handshake *handshake, uint32_t count);

/* The next segment that weir must send, with a payload of at most `most` bytes. */
bool handshake_next(struct handshake *handshake, size_t most, struct segment *out);

/* Whether the server has yet to acknowledge bytes that weir sent; and to send them again. */
bool handshake_is_owing(const struct handshake *handshake);
void handshake_resend(struct handshake *handshake);

/* A segment with these flags that is next in order for one end. */
struct segment handshake_to_client(const struct handshake *handshake, uint8_t flags);
struct segment handshake_to_server(const struct handshake *handshake, uint8_t flags);
