#include "engine/engine.h"

#include <sys/resource.h>

#include "engine/worker.h"

struct engine {
    struct loop *loop;
    struct audit *audit;
    struct registry *registry;
    struct dns_cache *cache;
    struct provisions *provisions;
    bool started;
    unsigned worker_count;
    struct worker workers[];
};

static bool prepare(void *context, const struct update *update, struct error *err)
{
    return provisions_prepare(((struct engine *)context)->provisions, update, err);
}

static void cut(void *context, const struct update *update)
{
    struct engine *engine = context;
    bool had_flows = false;

    for (size_t i = 0; i < update->changes.count; i++)
        had_flows |= update->changes.items[i].before != NULL;
    for (unsigned i = 0; had_flows && i < engine->worker_count; i++)
        worker_begin_cut(&engine->workers[i], update);
    for (unsigned i = 0; had_flows && i < engine->worker_count; i++)
        worker_await_cut(&engine->workers[i]);
}

/* A proxied flow takes two descriptors, and the usual soft limit is 1,024. */
static uint64_t raise_file_limit(void)
{
    struct rlimit limit = {0};

    if (getrlimit(RLIMIT_NOFILE, &limit) == 0) {
        limit.rlim_cur = limit.rlim_max;
        setrlimit(RLIMIT_NOFILE, &limit);
    }
    return limit.rlim_cur;
}

static struct means means_for(const struct gateway *gateway)
{
    return (struct means){
        .descriptors = raise_file_limit(),
        .memory = (uint64_t)sysconf(_SC_PHYS_PAGES) * (uint64_t)sysconf(_SC_PAGESIZE),
        .workers = gateway->workers,
    };
}

static bool add_udp_relay(struct worker *worker, const struct gateway *gateway, struct error *err)
{
    const int *fds = gateway->fds;
    struct udp_sockets sockets = {
        .listeners = {fds[GATEWAY_RELAY4], fds[GATEWAY_RELAY6]},
        .icmp = {fds[GATEWAY_ICMP4], fds[GATEWAY_ICMP6]},
        .conntrack = fds[GATEWAY_CONNTRACK],
        .port = RELAY_PORT(gateway->port),
    };

    worker->udp = udp_relay_new(worker->proxy.dns.loop, worker->proxy.dns.directory, &sockets, err);
    return worker->udp != NULL;
}

static bool add_fast_path(struct engine *engine, const struct engine_config *config,
                          struct error *err)
{
    struct worker *worker = &engine->workers[engine->worker_count++];
    struct fast_config fast = {
        .dns = &worker->proxy.dns,
        .port = config->gateway->port,
        .queue_fd = config->gateway->fds[GATEWAY_QUEUE],
        .conntrack_fd = config->gateway->fds[GATEWAY_CONNTRACK],
        .injector = registry_config(engine->registry)->injector,
        .ledger = config->ledger,
    };

    return worker_init(worker, engine->registry, engine->cache, config->dns_servers, err) &&
           (worker->fast = fast_new(&fast, err)) != NULL;
}

static bool assemble(struct engine *engine, const struct engine_config *config, struct error *err)
{
    const struct gateway *gateway = config->gateway;
    struct registry_config registry = {
        .loop = engine->loop = config->loop,
        .audit = engine->audit = audit_open(&config->audit, err),
        .ruleset = config->ruleset,
        .limits = config->limits,
        .means = means_for(gateway),
        .upstream = config->upstream,
        .nft_fd = gateway->fds[GATEWAY_NFT],
        .log_fd = gateway->fds[GATEWAY_LOG],
        .injector = {{gateway->fds[GATEWAY_RAW4], gateway->fds[GATEWAY_RAW6]}},
        .ceilings = config->ceilings,
        .ceiling_count = config->ceiling_count,
        .ask_timeout = config->ask_timeout,
    };

    registry.ruleset.port = gateway->port;
    registry.ruleset.fast = gateway->fast;
    if (!engine->audit || !(engine->registry = registry_new(&registry, err)))
        return false;
    if (!(engine->cache = dns_cache_new()))
        return fail_memory(err);
    engine->provisions = config->provisions;
    if (!provisions_watch(engine->provisions, engine->registry, err))
        return false;
    registry_set_cut(engine->registry, (struct cut_hook){engine, prepare, cut});
    while (engine->worker_count < gateway->workers) {
        unsigned i = engine->worker_count++;

        engine->workers[i].proxy.kit = &engine->provisions->kit;
        if (!worker_init(&engine->workers[i], engine->registry, engine->cache, config->dns_servers,
                         err) ||
            !worker_listen(&engine->workers[i],
                           &gateway->fds[GATEWAY_LISTENERS + i * LISTENER_COUNT], err) ||
            (gateway->has_busy &&
             !worker_listen(&engine->workers[i], &gateway->busy[(size_t)i * LISTENER_COUNT], err)))
            return false;
    }
    if (gateway->fast.queue != QUEUE_BY_NOTHING)
        return add_fast_path(engine, config, err);
    return !config->ruleset.relay ||
           add_udp_relay(&engine->workers[gateway->workers - 1], gateway, err);
}

struct engine *engine_new(const struct engine_config *config, struct error *err)
{
    struct engine *engine =
        calloc(1, sizeof(*engine) + (config->gateway->workers + 1) * sizeof(struct worker));

    if (engine ? assemble(engine, config, err) : fail_memory(err))
        return engine;
    engine_free(engine);
    return NULL;
}

bool engine_open_doors(struct engine *engine, struct sandbox *sandbox, const struct door *doors,
                       size_t count, struct socket_source source, struct error *err)
{
    struct worker *worker = &engine->workers[0];

    return (worker->doors = doors_new(&worker->proxy, sandbox, doors, count, source, err)) != NULL;
}

bool engine_start(struct engine *engine, struct error *err)
{
    bool ok = engine->started = registry_start(engine->registry, err);
    struct fast *fast = engine->workers[engine->worker_count - 1].fast;

    ok = ok && (!fast || fast_restore(fast, err));
    for (unsigned i = 0; ok && i < engine->worker_count; i++)
        ok = worker_start(&engine->workers[i], err);
    return ok;
}

void engine_free(struct engine *engine)
{
    if (!engine)
        return;
    for (unsigned i = 0; i < engine->worker_count; i++)
        worker_stop(&engine->workers[i]);
    if (engine->started) {
        MAP_FOREACH(struct sandbox, sandbox, registry_sandboxes(engine->registry))
            share_refresh(sandbox);
        registry_flush_events(engine->registry);
    }
    loop_run_tasks(engine->loop);
    for (unsigned i = 0; i < engine->worker_count; i++)
        worker_free(&engine->workers[i]);
    registry_free(engine->registry);
    dns_cache_free(engine->cache);
    audit_close(engine->audit);
    free(engine);
}

struct registry *engine_registry(const struct engine *engine)
{
    return engine->registry;
}
