#include "control/daemon.h"

#include <errno.h>
#include <limits.h>
#include <signal.h>
#include <stdio.h>
#include <sys/signalfd.h>
#include <sys/un.h>

#include "base/log.h"
#include "base/private.h"
#include "control/confine/confine.h"
#include "control/fleet/fleet.h"
#include "control/policy_dir.h"
#include "control/secret_store.h"
#include "control/store.h"
#include "engine/engine.h"

#define EVENTS_KEPT 32768

struct daemon {
    const struct config *config;
    char audit_log[2 * PATH_MAX];
    char ledger[PATH_MAX];
    struct database db;
    struct gateway gateway;
    struct loop *loop;
    struct engine *engine;
    struct provisions provisions;
    struct registry *registry;
    struct policy_dir *policy_dir;
    struct fleet *fleet;
    struct api *api;
    int signals;
    struct event *signalled;
};

static void on_signal(int fd, short what, void *context)
{
    struct daemon *daemon = context;
    struct signalfd_siginfo info;

    (void)what;
    if (read(fd, &info, sizeof(info)) != sizeof(info))
        return;
    if (info.ssi_signo != SIGHUP) {
        loop_stop(daemon->loop);
        return;
    }
    audit_reopen(registry_config(daemon->registry)->audit);
    if (daemon->policy_dir)
        policy_dir_reload(daemon->policy_dir);
}

static bool watch_signals(struct daemon *daemon, struct error *err)
{
    sigset_t taken;

    signal(SIGPIPE, SIG_IGN);
    signal(SIGXFSZ, SIG_IGN);
    signal(SIGIO, SIG_IGN); /* from the leases on policy files */
    sigemptyset(&taken);
    sigaddset(&taken, SIGHUP);
    sigaddset(&taken, SIGINT);
    sigaddset(&taken, SIGTERM);
    sigprocmask(SIG_BLOCK, &taken, NULL);
    daemon->signals = signalfd(-1, &taken, SFD_CLOEXEC | SFD_NONBLOCK);
    return (daemon->signals >= 0 &&
            (daemon->signalled = loop_watch(daemon->loop, daemon->signals, on_signal, daemon))) ||
           fail_errno(err, "cannot watch for signals");
}

/* Absolute, because clients are told it. */
static void name_audit_log(struct daemon *daemon)
{
    const struct config *config = daemon->config;
    const char *path = config->audit_log ? config->audit_log : config->state_dir;
    AUTO_FREE char *here = path[0] == '/' ? NULL : get_current_dir_name();

    snprintf(daemon->audit_log, sizeof(daemon->audit_log), "%s%s%s%s", here ? here : "",
             here ? "/" : "", path, config->audit_log ? "" : "/audit.jsonl");
}

static bool provide(struct daemon *daemon, struct error *err)
{
    const struct config *config = daemon->config;

    private_seal_process();
    return provisions_configure(&daemon->provisions, &config->provided, config->state_dir, err) &&
           secret_store_restore(config->state_dir, daemon->provisions.kit.secrets, err);
}

static bool make_engine(struct daemon *daemon, struct error *err)
{
    const struct config *config = daemon->config;
    struct engine_config engine = {
        .loop = daemon->loop,
        .gateway = &daemon->gateway,
        .provisions = &daemon->provisions,
        .audit = {.path = daemon->audit_log,
                  .max_bytes = config->audit_max_bytes,
                  .keep = config->audit_keep,
                  .ring = EVENTS_KEPT},
        .ruleset = {.api_port = config->listen.port,
                    .no_desk = !config->ask,
                    .guards = config->guards.items,
                    .guard_count = config->guards.count},
        .ask_timeout = config->ask_timeout,
        .limits = config->limits,
        .dns_servers = config->dns_servers,
        .upstream = &config->upstream,
        .ceilings = config->ceilings.items,
        .ceiling_count = config->ceilings.count,
        .ledger = daemon->ledger,
    };

    name_audit_log(daemon);
    confinement_threads(daemon->audit_log);
    /* Beside the socket, which is in memory and lasts until the next boot, as connections do. */
    snprintf(daemon->ledger, sizeof(daemon->ledger), "%s.flows", config->socket);
    if (!(daemon->engine = engine_new(&engine, err)))
        return false;
    daemon->registry = engine_registry(daemon->engine);
    store_connect(&daemon->db, daemon->registry);
    return true;
}

static void reload_policy_dir(void *context)
{
    const struct daemon *daemon = context;

    if (daemon->policy_dir)
        policy_dir_reload(daemon->policy_dir);
}

static bool restore_policies(struct daemon *daemon, struct error *err)
{
    const struct config *config = daemon->config;
    struct fleet_config fleet = {&config->fleet, daemon->registry, &daemon->db, reload_policy_dir,
                                 daemon};
    bool in_fleet = config->fleet.endpoints.count > 0;

    return (in_fleet || fleet_leave(&daemon->db, err)) &&
           store_restore_policies(&daemon->db, daemon->registry, config->policy_dir != NULL, err) &&
           (!in_fleet || (daemon->fleet = fleet_new(&fleet, err)));
}

/* A ceiling may be new in the directory, so that is read before the sandboxes; but what changed
 * there is applied after them, so that it cannot break one unnoticed. */
static bool restore(struct daemon *daemon, struct error *err)
{
    const struct config *config = daemon->config;

    if (!restore_policies(daemon, err) ||
        (config->policy_dir &&
         !(daemon->policy_dir = policy_dir_open(config->policy_dir, daemon->registry, err))) ||
        !store_restore_sandboxes(&daemon->db, daemon->registry, err))
        return false;
    reload_policy_dir(daemon);
    for (size_t i = 0; i < config->ceilings.count; i++)
        if (!registry_policy_or_preset(daemon->registry, config->ceilings.items[i].text))
            log_line("there is no policy named %s yet; no sandbox can be attached until the "
                     "host's ceiling exists",
                     config->ceilings.items[i].text);
    return true;
}

static json_t *broken_policies(void *context)
{
    const struct daemon *daemon = context;

    return daemon->policy_dir ? policy_dir_problems(daemon->policy_dir) : json_array();
}

static bool open_api(struct daemon *daemon, struct error *err)
{
    const struct config *config = daemon->config;
    struct api_config api = {
        .registry = daemon->registry,
        .socket = config->socket,
        .provisions = &daemon->provisions,
        .state_dir = config->state_dir,
        .socket_group = config->socket_group,
        .listen = config->listen,
        .certificate = config->certificate,
        .key = config->key,
        .tokens = config->tokens.items,
        .token_count = config->tokens.count,
        .console = config->console,
        .audit_log = daemon->audit_log,
        .audit_keep = config->audit_keep,
        .broken_policies = broken_policies,
        .fleet = daemon->fleet,
        .context = daemon,
    };

    return (daemon->api = api_open(&api, err)) != NULL;
}

/* systemd's readiness protocol is one datagram. */
static void notify_ready(void)
{
    const char *name = getenv("NOTIFY_SOCKET");
    struct sockaddr_un address = {.sun_family = AF_UNIX};

    if (!name || !span_to_str(span_str(name), address.sun_path, sizeof(address.sun_path)))
        return;
    if (name[0] == '@')
        address.sun_path[0] = '\0';

    AUTO_CLOSE int fd = socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0);

    if (fd >= 0)
        sendto(fd, "READY=1", strlen("READY=1"), 0, (struct sockaddr *)&address,
               (socklen_t)(offsetof(struct sockaddr_un, sun_path) + strlen(name)));
}

static bool serve(struct daemon *daemon, struct error *err)
{
    struct error late;
    bool ok = (daemon->loop = loop_new(err)) && watch_signals(daemon, err) &&
              provide(daemon, err) && make_engine(daemon, err) && restore(daemon, err) &&
              engine_start(daemon->engine, err) && open_api(daemon, err) &&
              (!daemon->fleet || fleet_start(daemon->fleet, err)) && confinement_finish(err);

    if (ok) {
        registry_admin_event(daemon->registry, NULL, "weir", "start",
                             "{\"version\":\"" WEIR_VERSION "\"}");
        log_line("enforcing for %u sandboxes; the API is at %s",
                 registry_sandboxes(daemon->registry)->count, daemon->config->socket);
        notify_ready();
        loop_run(daemon->loop);
        if (!store_save_pins(&daemon->db, daemon->registry, &late))
            log_line("cannot store the pins: %s", late.message);
    }
    fleet_free(daemon->fleet);
    api_close(daemon->api);
    policy_dir_close(daemon->policy_dir);
    engine_free(daemon->engine);
    provisions_free(&daemon->provisions);
    event_release(daemon->signalled);
    close_fd(&daemon->signals);
    loop_free(daemon->loop);
    return ok;
}

static bool need_privilege(struct error *err)
{
    if (geteuid() != 0 && (err->number == EPERM || err->number == EACCES))
        error_prefix(err, "this needs root (`weir run` does not)");
    return false;
}

bool daemon_run(const struct config *config, struct error *err)
{
    struct daemon daemon = {.config = config, .signals = -1};

    if (!confinement_begin(config, err))
        return false;

    bool ok = database_open(&daemon.db, config->state_dir, err) &&
              gateway_open(&daemon.gateway, config->port, config->workers, err) &&
              gateway_open_busy(&daemon.gateway, err);

    if (ok) {
        gateway_open_uplink(&daemon.gateway, !config->no_fast_path);
        ok = serve(&daemon, err);
        gateway_close(&daemon.gateway);
    }
    database_close(&daemon.db);
    confinement_end();
    return ok || need_privilege(err);
}

bool daemon_teardown(const struct config *config, struct error *err)
{
    struct database db;
    struct gateway gateway;
    bool ok =
        database_open(&db, config->state_dir, err) && gateway_open(&gateway, config->port, 0, err);

    if (ok) {
        ok = firewall_remove(gateway.fds[GATEWAY_NFT], err) && store_clear_sandboxes(&db, err);
        gateway_close(&gateway);
    }
    database_close(&db);
    return ok || need_privilege(err);
}
