/* Which revisions a host follows, what a manifest may say, and the gateway's encoding. */
#include "control/fleet/kv.h"
#include "control/fleet/manifest.h"
#include "tests/unit/unit.h"

static bool seal(const json_t *draft, struct manifest *out, struct error *err)
{
    AUTO_FREE char *text = json_to_line(draft);

    return manifest_parse(span_str(text), out, err);
}

/* `tag` tells it from its siblings. */
static json_t *draft_after(const struct manifest *base, const json_t *adopted, int tag)
{
    struct error err;
    json_t *draft = manifest_successor(base, adopted, &err);

    json_object_update_new(
        draft, json_pack("{s:[], s:{}, s:{}, s:i}", "ceilings", "policies", "lists", "tag", tag));
    return draft;
}

static struct manifest after(const struct manifest *base, const json_t *adopted, int tag)
{
    AUTO_JSON json_t *draft = draft_after(base, adopted, tag);
    struct manifest next;
    struct error err;

    assert_true(seal(draft, &next, &err));
    return next;
}

static bool follows(const struct manifest *next, const struct manifest *held)
{
    struct error err;

    return manifest_follows(next, &held->stamp, &err);
}

/* A random forest of revisions, as restores and emptied etcds would grow it. */
static void a_host_follows_exactly_the_descendants_of_its_revision(void **state)
{
    struct manifest all[60] = {0};
    size_t parent[ARRAY_LEN(all)] = {0};
    struct rng rng = {1};

    (void)state;
    for (size_t i = 1; i < ARRAY_LEN(all); i++) {
        parent[i] = rng_below(&rng, 3) ? i - 1 : rng_below(&rng, 4) ? rng_below(&rng, i) : 0;
        all[i] = after(&all[parent[i]], NULL, (int)i);
    }
    for (size_t next = 1; next < ARRAY_LEN(all); next++) {
        for (size_t held = 0; held < ARRAY_LEN(all); held++) {
            size_t at = next;

            while (at > held)
                at = parent[at];
            assert_int_equal(follows(&all[next], &all[held]), at == held);
        }
    }
    for (size_t i = 0; i < ARRAY_LEN(all); i++)
        manifest_free(&all[i]);
}

static void adopting_takes_only_the_lines_that_it_names(void **state)
{
    struct manifest none = {0}, first = after(&none, NULL, 0), held = after(&first, NULL, 0);
    struct manifest stranger = after(&none, NULL, 0);
    AUTO_JSON json_t *hosts = json_pack("[o, {s:s}]", stamp_to_json(&held.stamp), "line", "junk");
    struct manifest adopting = after(&none, hosts, 0), later = after(&adopting, NULL, 0);
    struct manifest *all[] = {&first, &held, &stranger, &adopting, &later};

    (void)state;
    assert_int_equal(adopting.stamp.revision, 3);
    assert_true(follows(&adopting, &held) && follows(&later, &first));
    assert_false(follows(&later, &stranger));
    assert_false(follows(&held, &adopting));
    for (size_t i = 0; i < ARRAY_LEN(all); i++)
        manifest_free(all[i]);
}

static void a_host_that_was_long_away_follows_its_own_line(void **state)
{
    struct manifest none = {0}, first = after(&none, NULL, 0), stranger = after(&none, NULL, 0),
                    far;
    AUTO_JSON json_t *draft = draft_after(&first, NULL, 0);
    struct error err;

    (void)state;
    json_object_set_new(draft, "revision", json_integer(ANCESTORS_MAX + 2));
    assert_true(seal(draft, &far, &err));
    assert_true(follows(&far, &first));
    assert_false(follows(&far, &stranger));
    manifest_free(&first);
    manifest_free(&stranger);
    manifest_free(&far);
}

static void a_damaged_manifest_is_refused(void **state)
{
    static const char *const changes[] = {
        "{\"format\": 0}",
        "{\"revision\": 0}",
        "{\"revision\": 9223372036854775807}",
        "{\"line\": \"short\"}",
        "{\"back\": 1}",
        "{\"ancestors\": [1]}",
        "{\"replaces\": null}",
        "{\"ceilings\": [\"absent\"]}",
        "{\"ceilings\": [1]}",
        "{\"lists\": []}",
        "{\"lists\": {\"../a\": {}}}",
        "{\"lists\": {\"a\": {\"size\": -1, \"chunks\": []}}}",
        "{\"lists\": {\"a\": {\"size\": 1, \"chunks\": []}}}",
        "{\"lists\": {\"a\": {\"size\": 1, \"chunks\": [\"../head\"]}}}",
        "{\"lists\": {\"a\": {\"size\": 99999999999, \"chunks\": []}}}",
    };
    struct manifest manifest = {0};
    struct error err;

    (void)state;
    for (size_t i = 0; i < ARRAY_LEN(changes); i++) {
        AUTO_JSON json_t *draft = draft_after(&manifest, NULL, 0);

        assert_int_equal(json_object_update_new(draft, json_loads(changes[i], 0, NULL)), 0);
        assert_false(seal(draft, &manifest, &err));
        assert_int_not_equal(err.kind, ERROR_SYSTEM);
    }
}

static void bytes_of_any_length_come_back(void **state)
{
    static const char bytes[] = "\0\xff=a\0\0\0";
    size_t got;

    (void)state;
    for (size_t len = 0; len < sizeof(bytes); len++) {
        AUTO_JSON json_t *pair =
            json_pack("{s:o, s:s}", "value", kv_bytes(span_of(bytes, len)), "key", "no base64");
        AUTO_FREE char *back = kv_decode(pair, "value", &got);

        assert_true(span_equal(span_of(back, got), span_of(bytes, len)));
        assert_null(kv_decode(pair, "key", &got));
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_host_follows_exactly_the_descendants_of_its_revision),
        cmocka_unit_test(adopting_takes_only_the_lines_that_it_names),
        cmocka_unit_test(a_host_that_was_long_away_follows_its_own_line),
        cmocka_unit_test(a_damaged_manifest_is_refused),
        cmocka_unit_test(bytes_of_any_length_come_back),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
