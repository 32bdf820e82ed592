/* The registry of a daemon that hands over to another. */
#include "base/clock.h"
#include "nft/vigil.h"
#include "sandbox/internal.h"

int64_t registry_cut_lapsed(struct registry *registry, int64_t since)
{
    int64_t now = clock_now();

    MAP_FOREACH(struct sandbox, sandbox, &registry->sandboxes) {
        struct change same = {sandbox, sandbox->view, sandbox->view, false};

        if (sandbox->view->grants.count && stack_next_expiry(sandbox->view->stack, since) <= now)
            registry->cut.cut(registry->cut.context, &(struct update){.changes = {&same, 1, 1}});
    }
    return now;
}

bool registry_reclaim(struct registry *registry, struct error *err)
{
    firewall_forget_backstop(registry->firewall);
    return registry_reinstall(registry, err);
}

static bool refuse(void *context, const struct update *update, bool undo, struct error *err)
{
    (void)context;
    (void)update;
    (void)undo;
    return fail(err, ERROR_SYSTEM, "weir has just been restarted: try again");
}

void registry_retire(struct registry *registry)
{
    registry->started = false;
    registry->retired = true;
    registry->store = (struct store_hooks){.persist = refuse};
    registry->config.ceiling_count = 0; /* it is told all that are in force */
    event_del(registry->tick);
    event_del(registry->log_event);
    census_free(registry->census);
    registry->census = NULL;

    struct vigil *vigil = firewall_vigil(registry->firewall);

    if (vigil) {
        event_del(registry->host.news);
        close_fd(&vigil->fd);
    }
}
