/*
 * Messages between two daemons, on a SOCK_SEQPACKET socket. docs/handover.md has the format.
 *
 * A message is a line of JSON and then any bytes, in a memfd that one packet carries. So it is sent
 * whole or not at all, whatever its size, and a link can pass to another process between any two.
 */
#pragma once

#include <event2/buffer.h>

#include "base/array.h"
#include "base/error.h"
#include "base/json.h"
#include "base/span.h"

/* The versions of the format that this program speaks. */
#define LINK_VERSION_MIN 1
#define LINK_VERSION 1

/* A message to send. It borrows its descriptors. A failure to add to it makes link_send() fail. */
struct letter {
    json_t *head;
    struct evbuffer *bytes;
    ARRAY(int) fds;
    bool failed;
};

struct letter letter_of(const char *type);
void letter_free(struct letter *letter);

/* These take the value, which is NULL for lack of memory. */
void letter_set(struct letter *letter, const char *key, json_t *value);
void letter_set_in(struct letter *letter, const char *object, const char *key, json_t *value);

/* Adds the descriptor, unless it is -1. */
void letter_add_fd(struct letter *letter, const char *name, int fd);

/* Borrows the bytes, and returns their place for the head. */
json_t *letter_add_bytes(struct letter *letter, struct span bytes);

/* Frees the letter. It waits for room until `deadline`, which is on clock_now(). */
MUST_USE bool link_send(int link, struct letter *letter, int64_t deadline, struct error *err);

/* A zeroed one is empty. */
struct message {
    json_t *head;
    struct span bytes;
    ARRAY(int) fds;
    uint8_t *buffer;
    size_t size;
};

enum arrival {
    ARRIVAL_BROKEN, /* the link has ended, or what came is no message */
    ARRIVAL_NONE,   /* by the deadline */
    ARRIVAL_MESSAGE,
};

/* Call message_free() whatever it returns. */
MUST_USE enum arrival link_receive(int link, struct message *out, int64_t deadline);
void message_free(struct message *message);

/* Whether the other end still has it. */
bool link_is_open(int link);

bool message_is(const struct message *message, const char *type);

/* The descriptor, which is then the caller's; or -1. */
int message_take_fd(struct message *message, const char *name);

/* The bytes at a place. */
MUST_USE bool message_bytes(const struct message *message, const json_t *place, struct span *out);

/* A member that is missing, or of another type, reads as "" or 0. */
const char *text_in(const json_t *object, const char *key);
int64_t number_in(const json_t *object, const char *key);
