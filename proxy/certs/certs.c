#include "proxy/certs/certs.h"

#include <errno.h>
#include <limits.h>
#include <openssl/err.h>
#include <openssl/x509v3.h>
#include <stdatomic.h>
#include <sys/stat.h>

#include "base/clock.h"
#include "base/ip.h"
#include "base/log.h"
#include "proxy/certs/leaves.h"
#include "proxy/certs/roots.h"

#define OWN_FILE "ca.key"
#define WARNING_DAYS 30

/* With forward secrecy and AEAD, as HTTP/2 demands; then, for old origins, CBC. */
#define CIPHERS "ECDHE+AESGCM:ECDHE+CHACHA20"
#define ORIGIN_CIPHERS CIPHERS ":DHE+AESGCM:ECDHE+AES:RSA+AESGCM:!aNULL:!DSS"

static const unsigned char PROTOCOLS[] = "\2h2\10http/1.1";
#define H2_BYTES 3

/* A context is set last, and once: a worker that sees it may use the members before it. */
struct certs {
    struct certs_config config;
    struct roots *roots;
    SSL_CTX *_Atomic client;
    struct authority authority;
    struct leaves *leaves;
    SSL_CTX *_Atomic server;
};

struct certs *certs_new(const struct certs_config *config)
{
    struct certs *certs = calloc(1, sizeof(*certs));

    if (certs)
        certs->config = *config;
    return certs;
}

void certs_free(struct certs *certs)
{
    if (!certs)
        return;
    SSL_CTX_free(certs->server);
    SSL_CTX_free(certs->client);
    leaves_free(certs->leaves);
    authority_free(&certs->authority);
    roots_free(certs->roots);
    free(certs);
}

/* No session is ever resumed, so none can cross from one name to another or carry early data. */
static SSL_CTX *new_context(const SSL_METHOD *method, const char *ciphers, struct error *err)
{
    SSL_CTX *context = SSL_CTX_new(method);

    if (!context || !SSL_CTX_set_min_proto_version(context, TLS1_2_VERSION) ||
        !SSL_CTX_set_cipher_list(context, ciphers) ||
        !SSL_CTX_set_ciphersuites(context, "TLS_AES_128_GCM_SHA256:TLS_AES_256_GCM_SHA384:"
                                           "TLS_CHACHA20_POLY1305_SHA256") ||
        !SSL_CTX_set_num_tickets(context, 0) || !SSL_CTX_set_max_early_data(context, 0)) {
        SSL_CTX_free(context);
        fail_openssl(err, "cannot set up TLS");
        return NULL;
    }
    SSL_CTX_set_options(context, SSL_OP_NO_TICKET | SSL_OP_NO_RENEGOTIATION |
                                     SSL_OP_NO_COMPRESSION | SSL_OP_CIPHER_SERVER_PREFERENCE);
    SSL_CTX_set_session_cache_mode(context, SSL_SESS_CACHE_OFF);
    SSL_CTX_set_mode(context, SSL_MODE_RELEASE_BUFFERS | SSL_MODE_NO_AUTO_CHAIN);
    return context;
}

static int pick_protocol(SSL *ssl, const unsigned char **out, unsigned char *len,
                         const unsigned char *offered, unsigned offered_len, void *context)
{
    (void)ssl;
    (void)context;
    return offered_len && SSL_select_next_proto((unsigned char **)out, len, PROTOCOLS,
                                                sizeof(PROTOCOLS) - 1, offered,
                                                offered_len) == OPENSSL_NPN_NEGOTIATED
               ? SSL_TLSEXT_ERR_OK
               : SSL_TLSEXT_ERR_NOACK;
}

bool certs_load_roots(struct certs *certs, struct error *err)
{
    if (certs->client)
        return true;
    if (!certs->roots && !(certs->roots = roots_load(certs->config.roots, err)))
        return false;

    SSL_CTX *context = new_context(TLS_client_method(), ORIGIN_CIPHERS, err);

    if (!context)
        return false;
    SSL_CTX_set_verify(context, SSL_VERIFY_PEER, NULL);
    SSL_CTX_set_cert_verify_callback(context, roots_verify, certs->roots);
    certs->client = context;
    return true;
}

static bool start_signing(struct certs *certs, struct error *err)
{
    if (!(certs->leaves = leaves_new(&certs->authority)))
        return fail_openssl(err, "cannot make a key");

    SSL_CTX *context = new_context(TLS_server_method(), CIPHERS, err);
    const ASN1_TIME *end = X509_get0_notAfter(certs->authority.certificate);

    if (!context)
        return false;
    SSL_CTX_set_alpn_select_cb(context, pick_protocol, NULL);
    certs->server = context;
    if (ASN1_TIME_cmp_time_t(end, time(NULL) + WARNING_DAYS * DAY_SECONDS) <= 0)
        log_line("the CA expires within %d days; inspected connections fail from then on",
                 WARNING_DAYS);
    return true;
}

/* After a failure all is as before, so that it can be tried again. */
static bool finish_authority(struct certs *certs, bool ok, struct error *err)
{
    if (ok && start_signing(certs, err))
        return true;
    leaves_free(certs->leaves);
    certs->leaves = NULL;
    authority_free(&certs->authority);
    return false;
}

bool certs_load(struct certs *certs, struct error *err)
{
    const struct certs_config *config = &certs->config;
    char own[PATH_MAX];

    if (!certs_load_roots(certs, err))
        return false;
    if (certs->server || (!config->key && !config->folder))
        return true;
    if (config->key)
        return finish_authority(
            certs, authority_load(&certs->authority, config->certificate, config->key, err), err);
    snprintf(own, sizeof(own), "%s/" OWN_FILE, config->folder);
    return (stat(own, &(struct stat){0}) != 0 && errno == ENOENT) ||
           finish_authority(certs, authority_load(&certs->authority, own, own, err), err) ||
           fail_within(err, "weir's CA (it makes a new one if you remove the file)");
}

bool certs_provide(struct certs *certs, struct error *err)
{
    const char *folder = certs->config.folder;

    if (!certs_load(certs, err))
        return false;
    return certs->server ||
           finish_authority(
               certs,
               authority_make(&certs->authority, folder ? "CA" : "run CA", err) &&
                   (!folder || authority_save(&certs->authority, folder, OWN_FILE, err)),
               err);
}

const char *certs_pem(const struct certs *certs)
{
    return certs->authority.pem;
}

const struct roots *certs_roots(const struct certs *certs)
{
    return certs->roots;
}

static SSL *give_up(SSL *ssl)
{
    SSL_free(ssl);
    ERR_clear_error();
    return NULL;
}

SSL *certs_accept(struct certs *certs, const struct hostname *name, uint32_t owner,
                  const char **why)
{
    struct leaf_order order = {name, owner, clock_now(), time(NULL)};
    SSL_CTX *context = certs->server;

    *why = context ? "out of memory" : "weir has no CA";

    X509 *leaf = context ? leaves_get(certs->leaves, &order, why) : NULL;
    SSL *ssl = leaf ? SSL_new(context) : NULL;
    bool ok = ssl && SSL_use_cert_and_key(ssl, leaf, leaves_key(certs->leaves),
                                          certs->authority.chain, 1) == 1;

    X509_free(leaf);
    if (!ok)
        return give_up(ssl);
    SSL_set_accept_state(ssl);
    return ssl;
}

static bool expect(SSL *ssl, const struct hostname *name)
{
    X509_VERIFY_PARAM *check = SSL_get0_param(ssl);
    struct ip address;

    if (ip_parse(hostname_span(name), &address))
        return X509_VERIFY_PARAM_set1_ip(check, address.bytes, ip_size(&address));
    X509_VERIFY_PARAM_set_hostflags(check, X509_CHECK_FLAG_NO_PARTIAL_WILDCARDS);
    return name->len && X509_VERIFY_PARAM_set1_host(check, name->text, name->len) &&
           SSL_set_tlsext_host_name(ssl, name->text);
}

SSL *certs_connect(struct certs *certs, const struct hostname *name, bool offer_h2,
                   const char **why)
{
    SSL_CTX *context = certs->client;
    SSL *ssl = context ? SSL_new(context) : NULL;
    unsigned skipped = offer_h2 ? 0 : H2_BYTES;

    *why = context ? "out of memory" : "weir has not loaded its roots";
    if (!ssl || !expect(ssl, name) ||
        SSL_set_alpn_protos(ssl, PROTOCOLS + skipped, sizeof(PROTOCOLS) - 1 - skipped) != 0)
        return give_up(ssl);
    SSL_set_connect_state(ssl);
    return ssl;
}
