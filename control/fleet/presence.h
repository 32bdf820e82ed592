/* A host's report in etcd, under a lease: it is there for as long as the host is live. */
#pragma once

#include "control/fleet/etcd.h"

#define HOSTS_KEY "hosts/"

/* Set the first three members, and zero the rest. */
struct presence {
    struct etcd *etcd;
    const struct fleet_settings *settings;
    struct etcd_key key;
    int64_t lease, renew_at, rewrite_at;
    char *reported; /* what etcd has, or NULL */
};

/* Renews the lease and writes the report, which it takes, if that has changed or is due. */
MUST_USE bool presence_report(struct presence *presence, json_t *report, struct error *err);

/* Has the next report written whether or not it has changed. */
void presence_doubt(struct presence *presence);

/* Gives up the lease, if etcd answers at once, and frees the rest. */
void presence_end(struct presence *presence);
