#include "engine/worker.h"

#include "base/thread.h"

#define PER_WAKE 32
#define WHOLE_QUEUE 8192 /* more than a listener can hold */

static void serve(struct worker *worker, enum listener kind, unsigned limit)
{
    int fd = worker->listeners[kind];

    if (fd >= 0 && kind <= LISTEN_TCP6)
        proxy_accept(&worker->proxy, fd, limit);
    else if (fd >= 0)
        dns_serve_datagrams(&worker->proxy.dns, fd, limit);
}

static void on_ready(int fd, short what, void *context)
{
    struct worker *worker = context;

    (void)what;
    for (enum listener kind = 0; kind < LISTENER_COUNT; kind++)
        if (worker->listeners[kind] == fd)
            serve(worker, kind, PER_WAKE);
}

static void on_cut(struct task *task)
{
    struct worker *worker = CONTAINER_OF(task, struct worker, cut);
    bool detaches = false;

    for (size_t i = 0; i < worker->update->changes.count; i++) {
        const struct change *change = &worker->update->changes.items[i];

        proxy_recheck(&worker->proxy, change->sandbox);
        if (worker->udp)
            udp_relay_recheck(worker->udp, change->sandbox);
        if (worker->fast)
            fast_recheck(worker->fast, change->sandbox);
        detaches |= !change->after;
        if (!change->after)
            desk_close(&worker->proxy.desk, change->sandbox);
    }
    /* What a detached sandbox left in the queues is refused now, while its address is nobody's. */
    for (enum listener kind = 0; detaches && kind < LISTENER_COUNT; kind++)
        serve(worker, kind, WHOLE_QUEUE);
    if (detaches)
        dns_close_streams(&worker->proxy.dns, false);
    sem_post(&worker->cut_done);
}

static void on_stop(struct task *task)
{
    loop_stop(CONTAINER_OF(task, struct worker, stop)->proxy.dns.loop);
}

bool worker_init(struct worker *worker, struct registry *registry, struct dns_cache *cache,
                 const char *dns_servers, const int *listeners, struct error *err)
{
    struct dns_server *dns = &worker->proxy.dns;

    worker->listeners = listeners;
    worker->cut.run = on_cut;
    worker->stop.run = on_stop;
    sem_init(&worker->cut_done, 0, 0);
    worker->proxy.mark_dials = !registry_config(registry)->ruleset.relay;
    dns->directory = registry_directory(registry);
    proxy_init(&worker->proxy);
    if (!(dns->loop = loop_new(err)) ||
        !(dns->resolver = resolver_new(dns->loop, cache, dns_servers, err)))
        return false;
    for (enum listener kind = 0; kind < LISTENER_COUNT; kind++)
        if (listeners[kind] >= 0 &&
            !(worker->events[kind] = loop_watch(dns->loop, listeners[kind], on_ready, worker)))
            return fail_memory(err);
    return true;
}

static void *run(void *loop)
{
    loop_run(loop);
    return NULL;
}

bool worker_start(struct worker *worker, struct error *err)
{
    worker->running =
        thread_start(&worker->thread, "weir-worker", run, worker->proxy.dns.loop, err);
    return worker->running;
}

void worker_begin_cut(struct worker *worker, const struct update *update)
{
    worker->update = update;
    if (worker->running)
        loop_post(worker->proxy.dns.loop, &worker->cut);
}

void worker_await_cut(struct worker *worker)
{
    while (worker->running && sem_wait(&worker->cut_done) != 0)
        continue;
}

void worker_stop(struct worker *worker)
{
    if (worker->running) {
        loop_post(worker->proxy.dns.loop, &worker->stop);
        pthread_join(worker->thread, NULL);
    }
    worker->running = false;
    doors_free(worker->doors);
    udp_relay_free(worker->udp);
    fast_free(worker->fast);
    proxy_close(&worker->proxy);
    resolver_free(worker->proxy.dns.resolver);
}

void worker_free(struct worker *worker)
{
    struct loop *loop = worker->proxy.dns.loop;

    if (loop)
        loop_run_tasks(loop);
    for (enum listener kind = 0; kind < LISTENER_COUNT; kind++)
        event_release(worker->events[kind]);
    loop_free(loop);
    sem_destroy(&worker->cut_done);
}
