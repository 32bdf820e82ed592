/* The engine of a daemon that hands over to another. */
#include <sys/socket.h>

#include "engine/internal.h"

struct errand {
    struct task task;
    struct worker *worker;
    bool (*run)(struct worker *worker);
    bool result;
};

static void on_errand(struct task *task)
{
    struct errand *errand = CONTAINER_OF(task, struct errand, task);
    struct worker *worker = errand->worker;

    errand->result = errand->run(worker);
    sem_post(&worker->cut_done);
}

/* Runs it on each thread that has listeners. Returns whether it was true for all. */
static bool on_each(struct engine *engine, bool (*run)(struct worker *worker))
{
    bool all = true;

    for (unsigned i = 0; i < engine->worker_count; i++) {
        struct errand errand = {{.run = on_errand}, &engine->workers[i], run, true};

        if (errand.worker->listener_count) {
            loop_post(errand.worker->proxy.dns.loop, &errand.task);
            worker_await_cut(errand.worker);
        }
        all &= errand.result;
    }
    return all;
}

static bool settle(struct worker *worker)
{
    const struct dns_server *dns = &worker->proxy.dns;

    for (size_t i = 0; i < worker->listener_count; i++)
        event_del(worker->listeners[i].event);
    desk_hurry(&worker->proxy.desk);
    return !dns->unanswered && LIST_EMPTY(&dns->streams) && LIST_EMPTY(&worker->proxy.desk.visits);
}

bool engine_settle(struct engine *engine)
{
    return on_each(engine, settle);
}

/* An answer from now on would make a pin that the next daemon does not have. */
static bool freeze(struct worker *worker)
{
    worker->proxy.dns.muted = true;
    dns_close_streams(&worker->proxy.dns, true);
    desk_close(&worker->proxy.desk, NULL);
    return true;
}

static void wait_for(sem_t *semaphore)
{
    while (sem_wait(semaphore) != 0)
        continue;
}

static void on_park(struct task *task)
{
    struct engine *engine = CONTAINER_OF(task, struct engine, park);

    sem_post(&engine->parked);
    wait_for(&engine->unparked);
}

/* While the fast path's thread is parked, what it owns is the main thread's. */
void engine_freeze(struct engine *engine)
{
    struct worker *last = engine_last_worker(engine);

    on_each(engine, freeze);
    if (!last->fast)
        return;
    engine->park.run = on_park;
    loop_post(last->proxy.dns.loop, &engine->park);
    wait_for(&engine->parked);
    engine->is_parked = true;
    last->running = false;
}

static void unpark(struct engine *engine)
{
    if (!engine->is_parked)
        return;
    engine->is_parked = false;
    engine_last_worker(engine)->running = true;
    sem_post(&engine->unparked);
}

json_t *engine_handshakes(struct engine *engine)
{
    const struct fast *fast = engine_last_worker(engine)->fast;

    return fast ? fast_give_handshakes(fast) : json_null();
}

void engine_adopt_handshakes(struct engine *engine, const json_t *handshakes)
{
    struct fast *fast = engine_last_worker(engine)->fast;

    if (fast)
        fast_take_handshakes(fast, handshakes);
}

bool engine_reinstall(struct engine *engine, struct error *err)
{
    static const int asked[] = {GATEWAY_NFT, GATEWAY_CONNTRACK};
    struct fast *fast = engine_last_worker(engine)->fast;

    /* Answers that the other left unread. */
    for (size_t i = 0; i < ARRAY_LEN(asked); i++)
        while (recv(engine->gateway->fds[asked[i]], &(char){0}, 1, MSG_DONTWAIT) >= 0)
            continue;
    if (fast)
        fast_clear_queue(fast);
    return registry_reclaim(engine->registry, err);
}

static bool resume(struct worker *worker)
{
    worker->proxy.dns.muted = false;
    for (size_t i = 0; i < worker->listener_count; i++)
        event_add(worker->listeners[i].event, NULL);
    return true;
}

void engine_resume(struct engine *engine)
{
    on_each(engine, resume);
    unpark(engine);
}

static bool drop_listeners(struct worker *worker)
{
    while (worker->listener_count)
        event_release(worker->listeners[--worker->listener_count].event);
    return true;
}

void engine_retire(struct engine *engine)
{
    struct worker *last = engine_last_worker(engine);

    on_each(engine, drop_listeners);
    fast_abandon(last->fast);
    last->fast = NULL;
    unpark(engine);
    provisions_stop_watching(engine->provisions);
    registry_retire(engine->registry);
    engine->started = false;
}
