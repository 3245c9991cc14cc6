#include "apply/ddl/phrases.h"

#define DROP "DROP {object}"
#define ALTER_ONLY "ALTER TABLE ONLY {name} "
#define ALTER_COLUMN ALTER_ONLY "ALTER {part} "
#define ADD_CONSTRAINT "ADD CONSTRAINT {part} {definition}"
#define DROP_CONSTRAINT "ALTER {object} DROP CONSTRAINT {part}"
#define RENAME_CONSTRAINT "ALTER {object} RENAME CONSTRAINT {part} TO {value}"
#define SCHEDULE "SELECT cron.schedule_in_database({literal}, {definition}, false)"
#define VIEW "CREATE OR REPLACE {object} {definition}"

static const struct object_phrases objects[] = {
    /* A role that is no superuser can give objects only to roles that it is in. */
    {"ROLE", "CREATE {object}; {value}", NULL, "", "", NULL, true},
    {"SCHEMA", "CREATE {object}", NULL, "", DROP, "SCHEMA", true},
    {"EXTENSION", "CREATE {object} SCHEMA {schema name} VERSION {version}",
     "CREATE {object} SCHEMA {schema name}", "", DROP, NULL, true},
    {"COLLATION", NULL, NULL, "", DROP, NULL, true},
    {"TYPE", NULL, NULL, "", DROP, "TYPE", true},
    {"DOMAIN", NULL, NULL, "", DROP, "DOMAIN", true},
    {"FUNCTION", "{definition}", NULL, "{definition}", DROP, "ROUTINE", true},
    {"PROCEDURE", "{definition}", NULL, "{definition}", DROP, "ROUTINE", true},
    {"AGGREGATE", NULL, NULL, "", DROP, "ROUTINE", true},
    {"SERVER", NULL, NULL, "", DROP, "FOREIGN SERVER", false},
    {NULL, NULL, NULL, "", DROP, NULL, false},
    {"SEQUENCE", NULL, NULL, "", DROP, "SEQUENCE", true},
    {"TABLE", NULL, NULL, "", DROP, "TABLE", true},
    {"FOREIGN TABLE", NULL, NULL, "", DROP, "TABLE", true},
    {"VIEW", VIEW, NULL, VIEW, DROP, "TABLE", true},
    {"MATERIALIZED VIEW", "CREATE {object} {definition} WITH NO DATA", NULL, "", DROP, "TABLE",
     true},
    {"DATABASE", "", NULL, "", "", "DATABASE", false},
    {"JOB", SCHEDULE, NULL, SCHEDULE,
     "SELECT cron.unschedule(jobid) FROM cron.job WHERE jobname = {literal}", NULL, false},
    {"LARGE OBJECT", "SELECT lo_create({literal})", NULL, "", "SELECT lo_unlink({literal})",
     "LARGE OBJECT", false},
};

#define GRANT "GRANT {privilege} ON {on} {name} TO {grantee}{option}"
#define REVOKE "REVOKE {privilege} ON {on} {name} FROM {grantee} CASCADE"
#define DEFAULT_GRANT \
    "ALTER DEFAULT PRIVILEGES {scope} GRANT {privilege} ON {noun} TO {grantee}{option}"
#define DEFAULT_REVOKE \
    "ALTER DEFAULT PRIVILEGES {scope} REVOKE {privilege} ON {noun} FROM {grantee}"
#define RENAME_COLUMN "ALTER {object} RENAME COLUMN {part} TO {value}"

static const struct part_phrases parts[] = {
    {"column", "ALTER {object} ADD COLUMN {part} {value}", "ALTER {object} DROP COLUMN {part}",
     RENAME_COLUMN, false},
    {"attribute", "ALTER {object} ADD ATTRIBUTE {part} {value}",
     "ALTER {object} DROP ATTRIBUTE {part}", "ALTER {object} RENAME ATTRIBUTE {part} TO {value}",
     false},
    {"label", "ALTER {object} ADD VALUE {literal} {value}", "",
     "ALTER {object} RENAME VALUE {literal} TO {value}", false},
    {"view column", "", "", RENAME_COLUMN, false},
    {"option", "ALTER {object} SET ({raw} = {definition})", "ALTER {object} RESET ({raw})", "",
     false},
    {"check", "ALTER {object} " ADD_CONSTRAINT " {value}", DROP_CONSTRAINT, RENAME_CONSTRAINT,
     true},
    {"domain check", "ALTER {object} " ADD_CONSTRAINT " {value}", DROP_CONSTRAINT,
     RENAME_CONSTRAINT, true},
    {"key", ALTER_ONLY ADD_CONSTRAINT, DROP_CONSTRAINT, RENAME_CONSTRAINT, true},
    {"index", "CREATE {unique} INDEX {part} ON ONLY {name} {definition}",
     "DROP INDEX {schema}.{part}", "ALTER INDEX {schema}.{part} RENAME TO {value}", true},
    {"foreign key", "ALTER {object} " ADD_CONSTRAINT " {value}", DROP_CONSTRAINT, RENAME_CONSTRAINT,
     true},
    {"inheritance", "ALTER {object} INHERIT {raw}", "ALTER {object} NO INHERIT {raw}", "", false},
    {"partition", "ALTER TABLE {raw} ATTACH PARTITION {name} {definition}",
     "ALTER TABLE {raw} DETACH PARTITION {name}", "", true},
    /* These two come with the parent's. */
    {"inherited validation", "ALTER {object} VALIDATE CONSTRAINT {part}", "", "", true},
    {"inherited trigger", ALTER_ONLY "ENABLE TRIGGER {part}", "", "", true},
    {"statistics", "{definition}", "DROP STATISTICS {raw}", NULL, false},
    {"trigger", "{definition}", "DROP TRIGGER {part} ON {name}",
     "ALTER TRIGGER {part} ON {name} RENAME TO {value}", false},
    {"rule", "{definition}", "DROP RULE {part} ON {name}",
     "ALTER RULE {part} ON {name} RENAME TO {value}", false},
    {"policy", "CREATE POLICY {part} ON {name} {definition}", "DROP POLICY {part} ON {name}",
     "ALTER POLICY {part} ON {name} RENAME TO {value}", false},
    {"revoke", REVOKE, GRANT, NULL, false},
    {"grant", GRANT, REVOKE, NULL, false},
    {"default revoke", DEFAULT_REVOKE, DEFAULT_GRANT, NULL, false},
    {"default grant", DEFAULT_GRANT, DEFAULT_REVOKE, NULL, false},
    {"membership", "GRANT {raw} TO {name} {option}", "REVOKE {raw} FROM {name}", "", false},
    {"setting", "ALTER {holding}{object} SET {setting} = {definition}",
     "ALTER {holding}{object} RESET {setting}", NULL, false},
    {NULL, NULL, NULL, NULL, false},
};

#define SWITCH(name, off)                                                               \
    {                                                                                   \
        NULL, name, "ALTER {object} {value}", NULL, "ALTER {object} " off, false, false \
    }
#define COMMENT(kind, on)                                                                          \
    {                                                                                              \
        kind, "comment", "COMMENT ON " on " IS {value}", NULL, "COMMENT ON " on " IS NULL", false, \
            false                                                                                  \
    }
#define VALIDITY(kind)                                                                       \
    {                                                                                        \
        kind, "validity", "ALTER {object} VALIDATE CONSTRAINT {part}", NULL, "", true, false \
    }
#define OF_INDEX(kind)                                                                        \
    {kind,  "parent index", "ALTER INDEX {value} ATTACH PARTITION {schema}.{part}", NULL, "", \
     false, false},                                                                           \
    {                                                                                         \
        kind, "clustering", "ALTER {object} CLUSTER ON {part}", NULL, "", false, false        \
    }
#define DEFAULT(kind)                                                                           \
    {                                                                                           \
        kind, "default", ALTER_COLUMN "SET DEFAULT {value}", NULL, ALTER_COLUMN "DROP DEFAULT", \
            false, false                                                                        \
    }
#define FIRING(kind)                                               \
    {                                                              \
        kind, "firing", ALTER_ONLY "{value} TRIGGER {part}", NULL, \
            ALTER_ONLY "ENABLE TRIGGER {part}", false, false       \
    }
#define RESET_KEY "ALTER INDEX {schema}.{part} RESET (fillfactor, deduplicate_items)"
#define INBORN(kind, name)                        \
    {                                             \
        kind, name, NULL, NULL, NULL, false, true \
    }
/* A column's type has a stage of its own. */
#define TYPE(kind)                                   \
    {kind, "type", "", NULL, "", false, true},       \
    {                                                \
        kind, "collation", "", NULL, "", false, true \
    }

static const struct property_phrases properties[] = {
    {NULL, "owner", "ALTER {object} OWNER TO {value}", NULL, "", false, false},
    COMMENT(NULL, "{object}"),
    {NULL, "persistence", "ALTER {object} SET UNLOGGED", NULL, "ALTER {object} SET LOGGED", false,
     false},
    {NULL, "replica identity", ALTER_ONLY "REPLICA IDENTITY {value}", NULL,
     ALTER_ONLY "REPLICA IDENTITY DEFAULT", false, false},
    {NULL, "row security", ALTER_ONLY "ENABLE ROW LEVEL SECURITY", NULL,
     ALTER_ONLY "DISABLE ROW LEVEL SECURITY", false, false},
    {NULL, "forced row security", ALTER_ONLY "FORCE ROW LEVEL SECURITY", NULL,
     ALTER_ONLY "NO FORCE ROW LEVEL SECURITY", false, false},
    {NULL, "range", "ALTER {object} {value}", "ALTER {object} {value} RESTART", "", false, false},
    {NULL, "owning column", "ALTER {object} OWNED BY {value}", NULL, "ALTER {object} OWNED BY NONE",
     false, false},
    {NULL, "default", "ALTER {object} SET DEFAULT {value}", NULL, "ALTER {object} DROP DEFAULT",
     false, false},
    {NULL, "not null", "ALTER {object} SET NOT NULL", NULL, "ALTER {object} DROP NOT NULL", true,
     false},
    {NULL, "schema name", "ALTER {object} SET SCHEMA {value}", NULL, "", false, true},
    {NULL, "version", "ALTER {object} UPDATE TO {value}", NULL, "", false, true},
    SWITCH("firing", "ENABLE"),
    SWITCH("login", "NOLOGIN"),
    SWITCH("superuser", "NOSUPERUSER"),
    SWITCH("database creation", "NOCREATEDB"),
    SWITCH("role creation", "NOCREATEROLE"),
    SWITCH("replication", "NOREPLICATION"),
    SWITCH("row security bypass", "NOBYPASSRLS"),
    SWITCH("inheritance", "INHERIT"),
    {NULL, "connection limit", "ALTER {object} CONNECTION LIMIT {value}", NULL,
     "ALTER {object} CONNECTION LIMIT -1", false, false},
    {NULL, "expiry", "ALTER {object} VALID UNTIL {value}", NULL,
     "ALTER {object} VALID UNTIL 'infinity'", false, false},
    {NULL, "password", "ALTER {object} PASSWORD {secret}", NULL, "", false, false},
    INBORN(NULL, "partition key"),
    INBORN(NULL, "base type"),
    INBORN(NULL, "steps"),
    INBORN(NULL, "options"),

    TYPE("column"),
    {"column", "expression", "ALTER {object} ALTER {part} SET EXPRESSION AS ({value})", NULL,
     "ALTER {object} ALTER {part} DROP EXPRESSION", false, true},
    DEFAULT("column"),
    {"column", "not null", "ALTER {object} ALTER {part} SET NOT NULL", NULL,
     "ALTER {object} ALTER {part} DROP NOT NULL", true, false},
    {"column", "identity",
     "ALTER {object} ALTER {part} ADD GENERATED {value} AS IDENTITY (SEQUENCE NAME {sequence})",
     "ALTER {object} ALTER {part} SET GENERATED {value}",
     "ALTER {object} ALTER {part} DROP IDENTITY", true, false},
    {"column", "statistics", ALTER_COLUMN "SET STATISTICS {value}", NULL,
     ALTER_COLUMN "SET STATISTICS -1", false, false},
    {"column", "storage", ALTER_COLUMN "SET STORAGE {value}", NULL,
     ALTER_COLUMN "SET STORAGE {usual storage}", false, false},
    {"column", "compression", ALTER_COLUMN "SET COMPRESSION {value}", NULL,
     ALTER_COLUMN "SET COMPRESSION default", false, false},
    {"column", "estimates", ALTER_COLUMN "SET ({value})", NULL,
     ALTER_COLUMN "RESET (n_distinct, n_distinct_inherited)", false, false},
    COMMENT("column", "COLUMN {name}.{part}"),
    TYPE("attribute"),
    COMMENT("attribute", "COLUMN {name}.{part}"),
    DEFAULT("view column"),
    COMMENT("view column", "COLUMN {name}.{part}"),
    VALIDITY("check"),
    COMMENT("check", "CONSTRAINT {part} ON {name}"),
    VALIDITY("domain check"),
    COMMENT("domain check", "CONSTRAINT {part} ON {object}"),
    VALIDITY("foreign key"),
    {"foreign key", "disabled checks", NULL, NULL, "", false, false},
    COMMENT("foreign key", "CONSTRAINT {part} ON {name}"),
    OF_INDEX("key"),
    {"key", "index comment", "COMMENT ON INDEX {schema}.{part} IS {value}", NULL,
     "COMMENT ON INDEX {schema}.{part} IS NULL", false, false},
    {"key", "options", RESET_KEY "; ALTER INDEX {schema}.{part} SET ({value})", NULL, RESET_KEY,
     false, false},
    COMMENT("key", "CONSTRAINT {part} ON {name}"),
    OF_INDEX("index"),
    COMMENT("index", "INDEX {schema}.{part}"),
    {"statistics", "owner", "ALTER STATISTICS {raw} OWNER TO {value}", NULL, "", false, false},
    {"statistics", "statistics", "ALTER STATISTICS {raw} SET STATISTICS {value}", NULL,
     "ALTER STATISTICS {raw} SET STATISTICS -1", false, false},
    COMMENT("statistics", "STATISTICS {raw}"),
    FIRING("trigger"),
    FIRING("inherited trigger"),
    COMMENT("trigger", "TRIGGER {part} ON {name}"),
    {"rule", "firing", "ALTER {object} {value} RULE {part}", NULL,
     "ALTER {object} ENABLE RULE {part}", false, false},
    COMMENT("rule", "RULE {part} ON {name}"),
    COMMENT("policy", "POLICY {part} ON {name}"),
};

const struct object_phrases *phrases_of_object(const json_t *object)
{
    const struct object_phrases *other = NULL;
    for (size_t index = 0; index < G_N_ELEMENTS(objects); index++) {
        if (objects[index].kind == NULL)
            other = &objects[index];
        else if (fact_is(object, objects[index].kind))
            return &objects[index];
    }
    return other;
}

const struct part_phrases *phrases_of_part(const json_t *part)
{
    const struct part_phrases *phrases = parts;
    while (phrases->kind != NULL && !fact_is(part, phrases->kind))
        phrases++;
    return phrases;
}

const struct property_phrases *phrases_next_property(const json_t *fact, bool is_part,
                                                     const struct property_phrases *last)
{
    const char *kind = is_part ? fact_text(fact, "kind") : NULL;
    for (last = last != NULL ? last + 1 : properties; last < properties + G_N_ELEMENTS(properties);
         last++) {
        if (g_strcmp0(last->kind, kind) == 0)
            return last;
    }
    return NULL;
}

/* ---- Filling ---- */

struct filling {
    const char *database;
    const json_t *object;
    const json_t *part;
    const char *value;
};

static const char *find_member(const struct filling *filling, const char *name)
{
    const json_t *const holders[] = {filling->part, fact_properties(filling->part), filling->object,
                                     fact_properties(filling->object)};
    for (size_t index = 0; index < G_N_ELEMENTS(holders); index++) {
        if (fact_text(holders[index], name) != NULL)
            return fact_text(holders[index], name);
    }
    return "";
}

static void append_name(GString *sql, const struct filling *filling)
{
    struct qualified_name name = fact_name(filling->object);
    const char *arguments = fact_text(filling->object, "arguments");
    if (fact_is(filling->object, "DATABASE"))
        sql_append_identifier(sql, filling->database);
    else if (!phrases_of_object(filling->object)->has_own_name)
        g_string_append(sql, name.name);
    else if (name.schema[0] == '\0')
        sql_append_identifier(sql, name.name);
    else
        sql_append_name(sql, name);
    g_string_append(sql, arguments != NULL ? arguments : "");
}

static void append_gap(GString *sql, const struct filling *filling, const char *gap)
{
    const char *kind = fact_text(filling->object, "kind");
    const char *on = phrases_of_object(filling->object)->on;
    const char *own_name = find_member(filling, "name");
    if (strcmp(gap, "object") == 0)
        append_name(g_string_append_c(g_string_append(sql, kind), ' '), filling);
    else if (strcmp(gap, "name") == 0)
        append_name(sql, filling);
    else if (strcmp(gap, "schema") == 0)
        sql_append_identifier(sql, fact_text(filling->object, "schema"));
    else if (strcmp(gap, "on") == 0)
        g_string_append(sql, on != NULL ? on : kind);
    else if (strcmp(gap, "part") == 0)
        sql_append_identifier(sql, own_name);
    else if (strcmp(gap, "literal") == 0)
        sql_append_literal(sql, own_name);
    else if (strcmp(gap, "raw") == 0)
        g_string_append(sql, own_name);
    else if (strcmp(gap, "value") == 0)
        g_string_append(sql, filling->value != NULL ? filling->value : "");
    else
        g_string_append(sql, find_member(filling, gap));
}

char *phrase_fill(const char *phrase, const char *database, const json_t *object,
                  const json_t *part, const char *value)
{
    const struct filling filling = {database, object, part, value};
    GString *sql = g_string_new(NULL);
    for (const char *at = phrase; *at != '\0'; at++) {
        if (*at != '{') {
            g_string_append_c(sql, *at);
            continue;
        }
        g_autofree char *gap = g_strndup(at + 1, strcspn(at + 1, "}"));
        append_gap(sql, &filling, gap);
        at += strlen(gap) + 1;
    }
    return g_string_free(sql, FALSE);
}
