#include "control/store_lists.h"

/* The text goes straight into the row's pages: as an argument, SQLite would copy all of it. */
static bool write_text(struct database *db, struct span text, struct error *err)
{
    sqlite3_blob *blob;
    int status = sqlite3_blob_open(db->handle, "main", "lists", "text",
                                   sqlite3_last_insert_rowid(db->handle), 1, &blob);

    if (status == SQLITE_OK)
        status = sqlite3_blob_write(blob, text.data, (int)text.len, 0);
    sqlite3_blob_close(blob);
    return status == SQLITE_OK ||
           fail(err, ERROR_SYSTEM, "the state database: %s", sqlite3_errstr(status));
}

static bool write_list(struct database *db, const struct named_list *from,
                       const struct named_list *to, struct error *err)
{
    if (!to)
        return database_run(db, "DELETE FROM lists WHERE name = ?",
                            SQL_ARGS(SQL_TEXT(from->name.text)), err);
    if (from && from->list == to->list && from->source == to->source)
        return true;

    struct span text = list_text(to->list);

    return database_run(db, "REPLACE INTO lists VALUES (?, ?, zeroblob(?))",
                        SQL_ARGS(SQL_TEXT(to->name.text), SQL_NUMBER(to->source),
                                 SQL_NUMBER((int64_t)text.len)),
                        err) &&
           write_text(db, text, err);
}

bool store_write_lists(struct database *db, const struct update *update, bool undo,
                       struct error *err)
{
    for (size_t i = 0; i < update->lists.count; i++) {
        const struct list_change *change = &update->lists.items[i];

        if (!write_list(db, undo ? change->after : change->before,
                        undo ? change->before : change->after, err))
            return false;
    }
    return true;
}

enum source column_source(sqlite3_stmt *row, int column, bool as_files)
{
    int stored = sqlite3_column_int(row, column);

    if (stored == SOURCE_FLEET || stored == SOURCE_RETIRED)
        return (enum source)stored;
    return stored && as_files ? SOURCE_FILE : SOURCE_API;
}

struct reading {
    struct update *update;
    bool as_files;
};

static bool read_list(void *context, sqlite3_stmt *row, struct error *err)
{
    const struct reading *reading = context;
    const void *text = sqlite3_column_blob(row, 2);
    struct id name;

    if (!id_parse(span_str(column_text(row, 0)), "stored name", &name, err))
        return false;

    struct list *list =
        list_load(name.text, span_of(text, text ? (size_t)sqlite3_column_bytes(row, 2) : 0), err);

    if (list && list_report(list)->bad_count) {
        list_unref(list);
        return fail(err, ERROR_SYSTEM, "the stored list %s is damaged", name.text);
    }
    return list &&
           update_list(reading->update, &name, list, column_source(row, 1, reading->as_files), err);
}

bool store_read_lists(struct database *db, struct update *update, bool as_files, struct error *err)
{
    return database_query(db, "SELECT name, source, text FROM lists", NULL, read_list,
                          &(struct reading){update, as_files}, err);
}
