/* A host whose config no longer names a fleet. */
#include "base/log.h"
#include "control/fleet/fleet.h"

static bool forget(void *db, struct error *err)
{
    const struct sql_value sources[] = {SQL_NUMBER(SOURCE_API), SQL_NUMBER(SOURCE_FLEET),
                                        SQL_NUMBER(SOURCE_RETIRED)};

    return database_run(db, "UPDATE policies SET source = ? WHERE source IN (?, ?)", sources,
                        err) &&
           database_run(db, "UPDATE lists SET source = ? WHERE source IN (?, ?)", sources, err) &&
           database_run(db, "DELETE FROM fleet", NULL, err);
}

static bool announce(void *was_member, sqlite3_stmt *row, struct error *err)
{
    (void)row;
    (void)err;
    log_line("the config names no fleet, so this host leaves its fleet: the fleet's ceilings are "
             "lifted, and its policies and lists become the API's");
    return *(bool *)was_member = true;
}

bool fleet_leave(struct database *db, struct error *err)
{
    bool was_member = false;

    return database_query(db, "SELECT 1 FROM fleet", NULL, announce, &was_member, err) &&
           (!was_member || database_transact(db, forget, db, err));
}
