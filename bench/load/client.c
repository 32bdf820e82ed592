#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/epoll.h>
#include <time.h>
#include <unistd.h>

#include "bench/load/load.h"

#define GRACE_SECONDS 3 /* for the connections that are under way when the time is up */
#define OPENING_MAX 64  /* idle connections that are being opened at once */

struct connection {
    int fd;
    bool greeted, busy;
    uint64_t got;
    double began;
};

struct run {
    const struct plan *plan;
    int poller;
    struct connection *connections;
    unsigned used, busy;
    double deadline;
    uint64_t done, failures, bytes;
    struct histogram times;
};

static double now(void)
{
    struct timespec time;

    clock_gettime(CLOCK_MONOTONIC, &time);
    return (double)time.tv_sec + (double)time.tv_nsec / 1e9;
}

static void watch(struct run *run, struct connection *connection, int how, uint32_t events)
{
    struct epoll_event event = {.events = events | EPOLLRDHUP, .data.ptr = connection};

    need(epoll_ctl(run->poller, how, connection->fd, &event) == 0, "epoll_ctl");
}

static void begin(struct run *run, struct connection *connection)
{
    const struct sockaddr_in *to = &run->plan->to;

    *connection = (struct connection){.began = now(), .busy = true};
    connection->fd = socket(AF_INET, SOCK_STREAM | SOCK_NONBLOCK, 0);
    need(connection->fd >= 0, "socket");
    need(connect(connection->fd, (const struct sockaddr *)to, sizeof(*to)) == 0 ||
             errno == EINPROGRESS,
         "connect");
    watch(run, connection, EPOLL_CTL_ADD, EPOLLIN | EPOLLOUT | EPOLLET);
    run->busy++;
}

/* A short connection is followed by another in its place, and an idle one by the next. */
static void end(struct run *run, struct connection *connection, bool well)
{
    double time = now();

    connection->busy = false;
    run->busy--;
    run->failures += !well;
    run->done += well && time < run->deadline;
    if (well)
        histogram_add(&run->times, (uint32_t)((time - connection->began) * 1e6));
    if (!well || run->plan->wish != WISH_IDLE)
        close(connection->fd);
    if (time >= run->deadline)
        return;
    if (run->plan->wish == WISH_SHORT)
        begin(run, connection);
    else if (run->used < run->plan->connections)
        begin(run, &run->connections[run->used++]);
}

static void greet(struct run *run, struct connection *connection)
{
    const struct plan *plan = run->plan;

    connection->greeted = true;
    if (send(connection->fd, plan->hello, plan->hello_len, MSG_NOSIGNAL) < (ssize_t)plan->hello_len)
        end(run, connection, false);
    else if (plan->wish == WISH_BULK)
        watch(run, connection, EPOLL_CTL_MOD, EPOLLIN); /* by level: a chunk a turn */
}

static void receive(struct run *run, struct connection *connection, uint32_t events)
{
    static uint8_t chunk[CHUNK_BYTES];
    ssize_t len = recv(connection->fd, chunk, sizeof(chunk), 0);

    if (len < 0 && errno == EAGAIN)
        return;
    if (len > 0) {
        connection->got += (uint64_t)len;
        run->bytes += (uint64_t)len;
    }

    bool whole = connection->got == REPLY_BYTES && !(events & EPOLLERR);

    if (run->plan->wish == WISH_BULK) {
        if (len <= 0)
            end(run, connection, false);
    } else if (len <= 0 || events & (EPOLLRDHUP | EPOLLERR)) {
        end(run, connection, whole && run->plan->wish == WISH_SHORT);
    } else if (whole && run->plan->wish == WISH_IDLE) {
        end(run, connection, true);
    }
}

static void turn(struct run *run, int wait_ms)
{
    struct epoll_event events[EVENTS_MAX];
    int count = epoll_wait(run->poller, events, EVENTS_MAX, wait_ms);

    for (int i = 0; i < count; i++) {
        struct connection *connection = events[i].data.ptr;

        if (connection->busy && !connection->greeted)
            greet(run, connection);
        else if (connection->busy && events[i].events & ~(uint32_t)EPOLLOUT)
            receive(run, connection, events[i].events);
    }
}

/* A stream that is still under way did well if it got past the reply. Any other has stalled. */
static void settle(struct run *run)
{
    for (unsigned i = 0; i < run->used; i++) {
        bool flowing = run->plan->wish == WISH_BULK && run->connections[i].got > REPLY_BYTES;

        run->done += run->connections[i].busy && flowing;
        run->failures += run->connections[i].busy && !flowing;
    }
    run->failures += run->plan->connections - run->used;
}

void run_client(const struct plan *plan)
{
    struct run run = {.plan = plan, .poller = epoll_create1(0), .deadline = now() + plan->seconds};
    double limit = run.deadline + (plan->wish == WISH_BULK ? 0 : GRACE_SECONDS);

    run.connections = calloc(plan->connections, sizeof(*run.connections));
    need(run.connections && run.poller >= 0, "start");
    while (run.used < plan->connections && (plan->wish != WISH_IDLE || run.used < OPENING_MAX))
        begin(&run, &run.connections[run.used++]);
    while (run.busy && now() < limit)
        turn(&run, 10);
    settle(&run);
    printf("{\"connections\": %" PRIu64 ", \"failures\": %" PRIu64 ", \"bytes\": %" PRIu64
           ", \"p50_us\": %" PRIu32 ", \"p99_us\": %" PRIu32 "}\n",
           run.done, run.failures, run.bytes, histogram_quantile(&run.times, 0.5),
           histogram_quantile(&run.times, 0.99));
    need(fflush(stdout) == 0, "stdout");
    while (plan->wish == WISH_IDLE && getchar() != EOF)
        continue;
    free(run.connections);
}
