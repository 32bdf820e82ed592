/*
 * A generator and an origin that put on the wire what a TLS connection does, without its ciphers,
 * so that what stands between them shows. The client sends a recorded ClientHello, with the first
 * byte of its random set to a `wish`. The origin answers with a ServerHello, then records of zeros.
 * Each is one thread, with one edge-triggered epoll.
 */
#pragma once

#include <netinet/in.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>

#define HELLO_MAX 4096
#define WISH_AT 11
#define REPLY_BYTES 4096
#define CHUNK_BYTES (256 << 10)
#define EVENTS_MAX 256

enum wish {
    WISH_SHORT = 's', /* REPLY_BYTES, and the origin closes */
    WISH_IDLE = 'i',  /* REPLY_BYTES, and silence */
    WISH_BULK = 'b',  /* bytes until the client leaves */
};

struct plan {
    struct sockaddr_in to;
    enum wish wish;
    unsigned connections; /* at once */
    double seconds;
    uint8_t hello[HELLO_MAX];
    size_t hello_len;
};

/* Serves until standard input ends. */
void run_origin(const struct sockaddr_in *at);

/* Prints one line of JSON. Idle connections are then held until standard input ends. */
void run_client(const struct plan *plan);

/* Ends the program with errno's message, unless `ok`. */
static inline void need(bool ok, const char *what)
{
    if (ok)
        return;
    perror(what);
    exit(1);
}

/* Microseconds, in buckets that are at most 1/64 of their value wide. Zeroed to begin with. */
struct histogram {
    uint64_t counts[32 * 64], total;
};

void histogram_add(struct histogram *histogram, uint32_t value);
uint32_t histogram_quantile(const struct histogram *histogram, double share);
