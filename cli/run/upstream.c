#include "cli/run/upstream.h"

#include "base/log.h"
#include "base/private.h"
#include "base/text.h"
#include "control/upstream.h"

static void tell_dropped(const char *name)
{
    log_line("%s holds the upstream proxy's credentials, so the command does not get it",
             quoted(span_str(name)).text);
}

bool run_upstream_read(const struct run_options *options, struct upstream_settings **out,
                       struct error *err)
{
    struct upstream_settings *settings = *out = private_alloc(sizeof(*settings));
    char *flag = (char *)options->upstream_proxy;

    if (!settings)
        return fail_memory(err);
    if (options->upstream_resolve &&
        !resolving_parse(span_str(options->upstream_resolve), &settings->resolving, err))
        return fail_within(err, "--upstream-resolve");
    if (flag && !upstream_take_flag(settings, flag, err))
        return false;
    if ((!flag || settings->proxy.scheme) &&
        !upstream_take_environment(settings, options->quiet ? NULL : tell_dropped, err))
        return false;
    upstream_qualify(settings);
    return true;
}

void run_upstream_free(struct upstream_settings *settings)
{
    if (settings)
        upstream_settings_free(settings);
    private_free(settings, sizeof(*settings));
}
