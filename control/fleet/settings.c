#include "control/fleet/settings.h"

#include "base/duration.h"
#include "base/text.h"

#define ENDPOINT_MAX 300
#define LEASE_MIN 2
#define LEASE_MAX 3600

static bool is_tls(const char *url)
{
    return span_starts(span_str(url), "https://");
}

static bool is_visible(const char *text)
{
    while (*text > ' ' && *text < 0x7f)
        text++;
    return !*text;
}

bool fleet_check_endpoint(const char *url, struct error *err)
{
    const char *host =
        is_tls(url) || span_starts(span_str(url), "http://") ? strchr(url, '/') + 2 : "";
    size_t len = strcspn(host, "/?#,");

    if (strchr(url, '@'))
        return fail(err, ERROR_INVALID,
                    "an etcd URL cannot hold a password: use user and password_file");
    return (len && (!host[len] || !strcmp(host + len, "/")) && is_visible(url) &&
            strlen(url) <= ENDPOINT_MAX) ||
           fail(err, ERROR_INVALID,
                "\"%s\" is not one etcd URL, such as https://etcd1.example:2379",
                quoted(span_str(url)).text);
}

bool fleet_uses_tls(const struct fleet_settings *settings)
{
    return is_tls(settings->endpoints.items[0]);
}

bool fleet_check_settings(const struct fleet_settings *settings, struct error *err)
{
    if (!settings->endpoints.count || settings->endpoints.count > FLEET_ENDPOINTS_MAX)
        return fail(err, ERROR_INVALID, "fleet needs etcd, with 1 to %d URLs", FLEET_ENDPOINTS_MAX);
    /* Whoever could break the connections with TLS would be given the one without. */
    for (size_t i = 0; i < settings->endpoints.count; i++)
        if (is_tls(settings->endpoints.items[i]) != fleet_uses_tls(settings))
            return fail(err, ERROR_INVALID, "etcd's URLs must be all https or all http");
    if ((settings->ca || settings->certificate) && !fleet_uses_tls(settings))
        return fail(err, ERROR_INVALID, "ca and certificate need etcd URLs that start with https");
    if (!settings->certificate != !settings->key)
        return fail(err, ERROR_INVALID, "fleet needs both certificate and key, or neither");
    if (!settings->user != !settings->password_file)
        return fail(err, ERROR_INVALID, "fleet needs both user and password_file, or neither");
    return !settings->prefix ||
           (strlen(settings->prefix) <= FLEET_PREFIX_MAX && is_visible(settings->prefix)) ||
           fail(err, ERROR_INVALID, "the prefix must be at most %d visible ASCII characters",
                FLEET_PREFIX_MAX);
}

bool fleet_parse_lease(struct span text, unsigned *seconds, struct error *err)
{
    int64_t ms;

    if (!duration_parse(text, &ms, err))
        return false;
    *seconds = (unsigned)(ms / 1000);
    return (ms % 1000 == 0 && ms / 1000 >= LEASE_MIN && ms / 1000 <= LEASE_MAX) ||
           fail(err, ERROR_INVALID, "the lease must be whole seconds, from %ds to %ds", LEASE_MIN,
                LEASE_MAX);
}
