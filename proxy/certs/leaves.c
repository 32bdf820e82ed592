#include "proxy/certs/leaves.h"

#include <pthread.h>
#include <sys/queue.h>

#include "base/bucket.h"
#include "base/map.h"

#define RATIONS 16384 /* owners are numbered in turn, so two rarely share one */
#define QUICK_RSA_BITS 2048

static const struct rate QUICK_KEY = {.per_second = 50, .burst = 200};
static const struct rate SLOW_KEY = {.per_second = 10, .burst = 50};

struct leaf {
    struct hostname name;
    X509 *certificate;
    time_t made;
    TAILQ_ENTRY(leaf) link;
};

struct leaves {
    const struct authority *authority;
    EVP_PKEY *key;
    struct rate rate;

    pthread_mutex_t lock;
    struct map by_name;
    TAILQ_HEAD(, leaf) by_use; /* the least recent first */
    struct bucket rations[RATIONS];
};

static struct span leaf_key(const void *leaf)
{
    return hostname_span(&((const struct leaf *)leaf)->name);
}

static void leaf_free(void *leaf)
{
    X509_free(((struct leaf *)leaf)->certificate);
    free(leaf);
}

struct leaves *leaves_new(const struct authority *authority)
{
    struct leaves *leaves = calloc(1, sizeof(*leaves));

    if (!leaves || !(leaves->key = EVP_EC_gen("P-256"))) {
        free(leaves);
        return NULL;
    }
    leaves->authority = authority;
    leaves->rate = EVP_PKEY_get_bits(authority->key) > QUICK_RSA_BITS ? SLOW_KEY : QUICK_KEY;
    leaves->by_name = MAP_INIT(leaf_key);
    pthread_mutex_init(&leaves->lock, NULL);
    TAILQ_INIT(&leaves->by_use);
    return leaves;
}

void leaves_free(struct leaves *leaves)
{
    if (!leaves)
        return;
    map_clear(&leaves->by_name, leaf_free);
    EVP_PKEY_free(leaves->key);
    free(leaves);
}

EVP_PKEY *leaves_key(const struct leaves *leaves)
{
    return leaves->key;
}

static X509 *recall(struct leaves *leaves, const struct leaf_order *order)
{
    struct leaf *leaf = map_get(&leaves->by_name, hostname_span(order->name));

    if (!leaf || order->wall < leaf->made || order->wall >= leaf->made + LEAF_RENEWAL_SECONDS)
        return NULL;
    TAILQ_REMOVE(&leaves->by_use, leaf, link);
    TAILQ_INSERT_TAIL(&leaves->by_use, leaf, link);
    return X509_up_ref(leaf->certificate) ? leaf->certificate : NULL;
}

/* Without memory the leaf is just not kept. */
static void remember(struct leaves *leaves, const struct leaf_order *order, X509 *certificate)
{
    struct leaf *leaf = map_remove(&leaves->by_name, hostname_span(order->name));

    if (!leaf && leaves->by_name.count == LEAVES_MAX)
        leaf = map_remove(&leaves->by_name, leaf_key(TAILQ_FIRST(&leaves->by_use)));
    if (leaf) {
        TAILQ_REMOVE(&leaves->by_use, leaf, link);
        leaf_free(leaf);
    }
    if (!(leaf = malloc(sizeof(*leaf))))
        return;
    *leaf = (struct leaf){.name = *order->name, .made = order->wall};
    if (X509_up_ref(certificate))
        leaf->certificate = certificate;
    if (leaf->certificate && map_add(&leaves->by_name, leaf))
        TAILQ_INSERT_TAIL(&leaves->by_use, leaf, link);
    else
        leaf_free(leaf);
}

static X509 *issue(struct leaves *leaves, const struct leaf_order *order, const char **why)
{
    const struct authority *authority = leaves->authority;

    if (ASN1_TIME_cmp_time_t(X509_get0_notAfter(authority->certificate), order->wall) <= 0) {
        *why = "weir's CA has expired";
        return NULL;
    }

    X509 *certificate = authority_issue(authority, order->name, leaves->key, order->wall);

    if (!certificate) {
        *why = "weir cannot make a certificate for it";
        return NULL;
    }
    pthread_mutex_lock(&leaves->lock);
    remember(leaves, order, certificate);
    pthread_mutex_unlock(&leaves->lock);
    return certificate;
}

X509 *leaves_get(struct leaves *leaves, const struct leaf_order *order, const char **why)
{
    pthread_mutex_lock(&leaves->lock);

    X509 *known = recall(leaves, order);
    bool may_issue =
        !known && bucket_take(&leaves->rations[order->owner % RATIONS], leaves->rate, order->now);

    pthread_mutex_unlock(&leaves->lock);
    if (!known && !may_issue)
        *why = "the sandbox asks for new inspected names too quickly";
    return may_issue ? issue(leaves, order, why) : known;
}
