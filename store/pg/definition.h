/* What a column's type name does not say, in words that any server gives alike. Each is an SQL
 * expression over a row `a` of pg_attribute, for a struct column_definition. */
#pragma once

/* A line for each user's domain, composite or range that the column holds, at any depth. */
#define COLUMN_TYPES_SQL                                                                   \
    "CASE WHEN a.atttypid >= 16384 THEN (WITH RECURSIVE held (type) AS (SELECT a.atttypid" \
    " UNION SELECT part FROM held JOIN pg_type h ON h.oid = type, LATERAL ("               \
    "  SELECT h.typelem UNION ALL SELECT h.typbasetype"                                    \
    "  UNION ALL SELECT rngsubtype FROM pg_range WHERE rngtypid = h.oid"                   \
    "  UNION ALL SELECT rngtypid FROM pg_range WHERE rngmultitypid = h.oid"                \
    "  UNION ALL SELECT atttypid FROM pg_attribute WHERE attrelid = h.typrelid"            \
    " ) parts (part) WHERE part >= 16384)"                                                 \
    " SELECT string_agg(format_type(h.oid, NULL) || ' AS ' || CASE h.typtype"              \
    "  WHEN 'd' THEN format_type(h.typbasetype, h.typtypmod)"                              \
    "  WHEN 'r' THEN (SELECT format('RANGE (subtype = %s)', format_type(rngsubtype, -1))"  \
    "   FROM pg_range WHERE rngtypid = h.oid)"                                             \
    "  WHEN 'c' THEN (SELECT format('(%s)', string_agg(attname || ' '"                     \
    "   || format_type(atttypid, atttypmod), ', ' ORDER BY attnum)) FROM pg_attribute"     \
    "   WHERE attrelid = h.typrelid AND attnum > 0 AND NOT attisdropped) END, chr(10))"    \
    " FROM held JOIN pg_type h ON h.oid = type) END"

/* A generated column's expression. It waits for the table's lock, and sets the transaction's time
 * zone, in which constants are spelt. */
#define COLUMN_EXPRESSION_SQL                                                       \
    "CASE WHEN a.attgenerated <> '' THEN (SELECT pg_get_expr(adbin, adrelid, true)" \
    " FROM pg_attrdef WHERE adrelid = a.attrelid AND adnum = a.attnum"              \
    " AND set_config('TimeZone', 'UTC', true) <> '') END"
