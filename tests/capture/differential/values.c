#include "tests/capture/differential/values.h"

#include "tests/capture/codec/samples.h"
#include "tests/support/test.h"

static const char definitions[] =
    "CREATE TABLE aside.edges (type text, value text); CREATE INDEX ON aside.edges (type);"
    "CREATE FUNCTION edge(text) RETURNS text LANGUAGE plpgsql AS $$ BEGIN RETURN"
    " (SELECT value FROM aside.edges WHERE type = $1 ORDER BY random() LIMIT 1); END $$;"
    "CREATE FUNCTION noise(size int) RETURNS text LANGUAGE plpgsql AS $$ BEGIN RETURN"
    " (SELECT string_agg(md5(random()::text), '') FROM generate_series(0, size / 32)); END $$;"
    "CREATE FUNCTION bulk() RETURNS text LANGUAGE plpgsql AS $$ BEGIN RETURN CASE r(12)"
    " WHEN 0 THEN noise(1800 + r(5000)) WHEN 1 THEN repeat(noise(r(200)), 20 + r(99))"
    " WHEN 2 THEN regexp_replace(noise(3000 + r(3000)), '(.{64})', '\\1\\1\\1\\1', 'g')"
    " WHEN 3 THEN NULL ELSE left(noise(160), r(160)) END; END $$;"
    "CREATE TYPE tone AS ENUM ('do', 'ré', 'm i'); CREATE TYPE tone_range AS RANGE (subtype = "
    "tone);"
    "CREATE TYPE blend AS (tone tone, f1 int2, f2 text); CREATE DOMAIN wrapped AS blend;"
    "CREATE FUNCTION sample(tone) RETURNS tone LANGUAGE plpgsql AS $$ BEGIN RETURN"
    " (SELECT enumlabel::text::tone FROM (SELECT enumlabel FROM pg_enum"
    "  WHERE enumtypid = 'tone'::regtype ORDER BY enumsortorder) labels"
    "  ORDER BY random() LIMIT 1); END $$;"
    "CREATE FUNCTION sample(tone_range) RETURNS tone_range"
    " RETURN tone_range(sample(NULL::tone), NULL);"
    "CREATE FUNCTION sample(blend) RETURNS blend LANGUAGE plpgsql AS $$ DECLARE made record; BEGIN"
    " EXECUTE (SELECT format('SELECT ROW(%s)::blend AS value', string_agg(format("
    "  'sample(NULL::%s)', format_type(atttypid, atttypmod)), ',' ORDER BY attnum))"
    "  FROM pg_attribute WHERE attrelid = 'blend'::regclass AND NOT attisdropped) INTO made;"
    " RETURN made.value; END $$;"
    "CREATE FUNCTION sample(wrapped) RETURNS wrapped LANGUAGE plpgsql AS $$ BEGIN"
    " RETURN sample(NULL::blend); END $$";

/* For each type that has a function by now, unless its array has one too. */
static const char array_definitions[] =
    "DO $do$ DECLARE type regtype; BEGIN FOR type IN SELECT typarray FROM pg_type JOIN pg_proc"
    " ON proargtypes[0] = pg_type.oid WHERE proname = 'sample' AND typarray <> 0 EXCEPT"
    " SELECT proargtypes[0] FROM pg_proc WHERE proname = 'sample' ORDER BY 1 LOOP EXECUTE "
    "format($f$"
    " CREATE FUNCTION sample(%s) RETURNS %1$s LANGUAGE plpgsql AS $$ BEGIN CASE r(6)"
    " WHEN 0 THEN RETURN NULL; WHEN 1 THEN RETURN '{}';"
    " WHEN 2 THEN RETURN array_fill(sample($1[1]), ARRAY[2, 1 + r(3)], ARRAY[r(9) - 4, 1]);"
    " ELSE RETURN ARRAY[sample($1[1]), sample($1[1]), sample($1[1])]; END CASE; END $$"
    " $f$, type); END LOOP; END $do$";

static const struct sample *const lists[] = {scalar_samples, container_samples, extension_samples};

/* One with a column option repeats another's type. */
static bool is_plain(const struct sample *sample)
{
    return strchr(sample->type, ' ') == NULL;
}

static void define_sample(PGconn *session, const struct sample *sample)
{
    const char *type = sample->type;
    sql_session_run(session,
                    "INSERT INTO aside.edges SELECT '%s', column1 FROM (VALUES %s) edges;"
                    "CREATE FUNCTION sample(%s) RETURNS %s LANGUAGE plpgsql AS $$ BEGIN CASE r(12)"
                    " WHEN 0, 1 THEN RETURN NULL; WHEN 2 THEN RETURN edge('%s')::%s;"
                    " ELSE RETURN (%s)::%s; END CASE; END $$",
                    type, sample->edges, type, type, type, type, sample->random, type);
}

void values_install(PGconn *session)
{
    sql_session_run(session, "%s; %s", sample_definitions, definitions);
    for (size_t list = 0; list < G_N_ELEMENTS(lists); list++) {
        for (const struct sample *sample = lists[list]; sample->type != NULL; sample++) {
            if (is_plain(sample))
                define_sample(session, sample);
        }
    }
    sql_session_run(session, "%s", array_definitions);
}

static const char *sampled_type(GRand *random)
{
    const char *chosen = NULL;
    int seen = 0;
    for (size_t list = 0; list < G_N_ELEMENTS(lists); list++) {
        for (const struct sample *sample = lists[list]; sample->type != NULL; sample++) {
            if (is_plain(sample) && g_rand_int_range(random, 0, ++seen) == 0)
                chosen = sample->type;
        }
    }
    return chosen;
}

/* docs/types.md: a container of these is not decoded from the WAL. */
const char *values_field_type(GRand *random)
{
    for (;;) {
        const char *type = sampled_type(random);
        if (!g_strv_contains(STRINGS("tsquery", "int2vector", "oidvector"), type))
            return type;
    }
}

char *values_column_type(GRand *random)
{
    g_auto(GStrv) altered = g_strsplit(HOLDERS_OF_TONE, ",", -1);
    int kind = g_rand_int_range(random, 0, 10);
    if (kind == 0)
        return g_strdup(altered[g_rand_int_range(random, 0, (int)g_strv_length(altered))]);
    if (kind > 1)
        return g_strdup(sampled_type(random));
    const char *element = values_field_type(random);
    return g_strconcat(element, g_str_has_suffix(element, "[]") ? "" : "[]", NULL);
}
