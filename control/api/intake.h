/* What connection.c, which keeps a connection's life, shares with intake.c. */
#pragma once

#include <event2/bufferevent.h>

#include "control/api/head.h"
#include "control/api/server.h"

#define HEAD_SECONDS 10 /* for a stranger, from the connection's start */
#define BODY_SECONDS 60 /* to send one, or to read one */

enum phase {
    PHASE_NEW,      /* evhttp has yet to make its connection */
    PHASE_HEAD,     /* evhttp sees no input */
    PHASE_BODY,     /* it reads a request that was admitted */
    PHASE_ANSWER,   /* it writes a handler's answer */
    PHASE_REFUSING, /* it is cut off, and still on the stack */
    PHASE_CLOSING,  /* the callbacks are ours */
};

struct connection {
    struct door *door;
    struct evhttp_connection *http;
    struct bufferevent *io;
    struct connection_list *list;
    TAILQ_ENTRY(connection) link;

    enum phase phase;
    int64_t idle_since;
    bool has_asked;
    struct event *wake; /* the deadline, or a step that must wait until evhttp has returned */
    struct evbuffer *held;
    bool moving; /* input goes back from `held` */
    struct head head;
    size_t received; /* since the head */
    struct request request;
    struct error refusal;

    void (*closed)(void *context);
    void *context;
};

static inline void buffer_empty(struct evbuffer *buffer)
{
    evbuffer_drain(buffer, evbuffer_get_length(buffer));
}

/* Moves it to the end of a list, or of none. */
void connection_enlist(struct connection *conn, struct connection_list *list);
void connection_enter(struct connection *conn, enum phase phase, int seconds);

/* With the error in `refusal`. */
void connection_refuse(struct connection *conn);

/* Gets ready for the next request. */
void intake_start(struct connection *conn);

void intake_on_input(struct evbuffer *input, const struct evbuffer_cb_info *info, void *context);
void intake_on_output(struct evbuffer *output, const struct evbuffer_cb_info *info, void *context);
void intake_on_request(struct evhttp_request *http, void *api);
