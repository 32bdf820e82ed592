/* The engine's insides. */
#pragma once

#include "engine/engine.h"
#include "engine/worker.h"

struct engine {
    struct loop *loop;
    const struct gateway *gateway;
    struct audit *audit;
    struct registry *registry;
    struct dns_cache *cache;
    struct provisions *provisions;
    struct cut_hook others;
    bool started; /* and not retired */
    bool stopped;

    /* For holding the fast path's thread still. */
    struct task park;
    sem_t parked, unparked;
    bool is_parked;

    unsigned worker_count;
    struct worker workers[];
};

/* The fast path's, if there is one, is the last. */
static inline struct worker *engine_last_worker(struct engine *engine)
{
    return &engine->workers[engine->worker_count - 1];
}
