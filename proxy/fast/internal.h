/*
 * The fast path's insides, private to this folder.
 *
 *     choice.c   which SYNs it takes, and which addresses it leaves to the proxy
 *     watch.c    acts on what handshake.c makes of a connection's first packets
 *     name.c     judges a connection's name, and logs
 *     open.c     ends, cuts and restores open connections
 *     table.c    the connections, and their sandboxes
 *     move.c     hands watched connections to the next daemon
 *     fast.c     hands each packet to one of those
 *
 * A connection stays in the table for as long as the kernel might pass a packet of it unseen.
 */
#pragma once

#include "nft/mark.h"
#include "nft/queue.h"
#include "proxy/fast/closing.h"
#include "proxy/fast/fast.h"
#include "proxy/fast/handshake.h"
#include "proxy/fast/ledger.h"

#define DROP_IT ((struct queue_verdict){.action = QUEUE_DROP})
#define PASS_IT ((struct queue_verdict){.action = QUEUE_PASS})
#define ORDER(wanted) ((struct queue_verdict){QUEUE_SET_STATE, (wanted)})

/* Whether forwarded SYNs get answers, for one family. */
struct record {
    bool worked;
    uint8_t failures;
    int64_t rests_until;
};

/* A sandbox that has offered a SYN; it stays until it is detached. */
struct lodger {
    struct sandbox *sandbox;
    LIST_HEAD(, passage) passages;
    size_t kept;        /* bytes, by its watched connections */
    unsigned watched;   /* connections */
    struct map shunned; /* addresses that go to the proxy */
    bool shuns_all;
    struct record records[2];
};

enum stage {
    STAGE_WATCHED,
    STAGE_OPEN,
    STAGE_CUT, /* logged, and kept until the kernel is seen to agree */
};

struct name_lookup {
    struct waiter waiter;
    struct passage *passage;
};

/* What a connection needs only until it is open. */
struct watch {
    struct handshake handshake;
    struct event timer;
    int64_t deadline;
    size_t kept; /* its share of the lodger's */
    uint32_t packets;
    uint8_t resends;
    bool refused; /* it has had its alert, and gets a reset next */
    struct name_lookup lookup;
    uint32_t deferred; /* the size of the hello that waits for the lookup */
};

/* One connection. */
struct passage {
    struct course course;
    struct fast *fast;
    struct lodger *lodger;
    LIST_ENTRY(passage) link;
    TAILQ_ENTRY(passage) by_check; /* unless it is watched */
    enum stage stage;
    bool counted; /* against the sandbox's quota */
    bool named;   /* entry->name is set */
    bool logged;  /* its start is, and its end not yet */
    bool leased;
    uint8_t ends; /* MARK_*_ENDED, for the FINs that passed while it was watched */
    struct ledger_entry *entry;
    struct watch *watch;

    int64_t opened, checked;
    uint64_t estimates[2]; /* of its bytes, by direction, from the kernel's counters */
    struct closing closing;
};

struct fast {
    struct fast_config config;
    struct queue *queue;
    struct event *readable;
    bool passes_copies; /* else weir sends them itself */
    struct ledger ledger;
    struct map passages, lodgers;
    TAILQ_HEAD(, passage) by_check;
    struct event sweep;
    int64_t failing_since; /* when cuts began to fail, or 0 */

    struct record records[2];
    bool has_flowtables, clearing;
    int64_t flowtables_probed;
};

/* table.c */
void table_init(struct fast *fast);
struct lodger *lodger_find(const struct fast *fast, const struct sandbox *sandbox);
MUST_USE struct lodger *lodger_for(struct fast *fast, struct sandbox *sandbox);
void lodger_free(struct fast *fast, struct lodger *lodger); /* it has no connection left */

/* The connection that a segment belongs to, or NULL. */
struct passage *passage_find(const struct fast *fast, const struct segment *segment,
                             enum direction *direction);
MUST_USE struct passage *passage_new(struct fast *fast, struct lodger *lodger,
                                     struct ledger_entry *entry);
void passage_free(struct passage *passage);

/* fast.c: starts to watch a connection.  */
struct passage *passage_begin(struct fast *fast, struct lodger *lodger,
                              const struct handshake *handshake);

/* choice.c */
bool choice_takes(struct fast *fast, struct lodger *lodger, const struct endpoint *to);
void choice_shun(const struct passage *passage); /* its address, for good */
void choice_note_answer(const struct passage *passage, bool answered);

/* watch.c */
MUST_USE bool watch_start(struct passage *passage, const struct handshake *handshake);
struct queue_verdict watch_packet(struct passage *passage, enum direction direction,
                                  const struct segment *segment);
void watch_stop(struct passage *passage);

/* Both end it, now or soon. The second tells the client why, if the policy wants that. */
void watch_reset(struct passage *passage);
void watch_refuse(struct passage *passage, const struct view *view);

/* The hello that was deferred is accepted. */
void watch_resume(struct passage *passage);

/* name.c */
enum naming_result {
    NAMING_ENDED, /* the connection is refused, and may be gone */
    NAMING_PASSES,
    NAMING_WAITS, /* for a lookup */
};

/* `hello` is NULL for a stream that is not TLS. */
enum naming_result name_judge(struct passage *passage, const struct step *hello);

/* The verdict on a named connection. `view` may be NULL. */
struct verdict name_verdict(const struct passage *passage, const struct view *view);

/* Each logs a watched connection and ends it. The last is for one that the proxy must carry. */
void name_refuse(struct passage *passage, enum deny_code code, const char *reason);
void name_divert(struct passage *passage, const char *why);

/* Logs its end, if its start was logged. `cut` is the verdict that ends it, or NULL. */
void name_log_end(struct passage *passage, const struct verdict *cut, const char *error);

/* open.c */
void open_init(struct fast *fast);
struct queue_verdict open_begin(struct passage *passage);
struct queue_verdict open_packet(struct passage *passage, enum queue_kind kind,
                                 enum direction direction, const struct segment *segment);
void open_recheck(struct passage *passage, const struct view *view);

/* Ends it unless the kernel may still pass its packets. Returns whether it is gone. */
bool open_check(struct passage *passage);
