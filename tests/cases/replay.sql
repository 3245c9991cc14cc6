-- A consumer of events that have their schemas. It knows Debezium's types, and nothing of Tailrace.
CREATE SCHEMA replay;
CREATE TABLE replay.events (number bigint GENERATED ALWAYS AS IDENTITY, line json);

CREATE FUNCTION replay.decimal(encoded text, scale int) RETURNS text LANGUAGE plpgsql AS $$
DECLARE
    bytes bytea := decode(encoded, 'base64');
    number numeric := CASE WHEN get_byte(bytes, 0) > 127 THEN -1 ELSE 0 END;
BEGIN
    FOR place IN 0 .. length(bytes) - 1 LOOP
        number := number * 256 + get_byte(bytes, place);
    END LOOP;
    RETURN (number || 'e' || -scale)::numeric;
END $$;

-- The text that PostgreSQL would read as that value.
CREATE FUNCTION replay.spell(value json, schema json) RETURNS text LANGUAGE plpgsql AS $$
DECLARE
    plain text := value #>> '{}';
    name text := regexp_replace(schema ->> 'name', '.*\.', '');
BEGIN
    IF plain IS NULL OR plain IN ('NaN', 'Infinity', '-Infinity') THEN
        RETURN plain;
    ELSIF json_typeof(value) = 'array' THEN
        RETURN (SELECT '{' || coalesce(string_agg(CASE WHEN json_typeof(item) = 'array'
            THEN replay.spell(item, schema)
            ELSE coalesce('"' || regexp_replace(replay.spell(item, schema -> 'items'), '["\\]', '\\\&', 'g') || '"', 'NULL')
            END, ',' ORDER BY place), '') || '}'
            FROM json_array_elements(value) WITH ORDINALITY items (item, place));
    ELSIF name = 'Decimal' THEN
        RETURN replay.decimal(plain, (schema #>> '{parameters,scale}')::int);
    ELSIF name = 'VariableScaleDecimal' THEN
        RETURN replay.decimal(value ->> 'value', (value ->> 'scale')::int);
    ELSIF name = 'Date' THEN
        RETURN CASE plain WHEN '-2147472692' THEN 'infinity' WHEN '-2147472691' THEN '-infinity'
            ELSE date '1970-01-01' + plain::int END;
    ELSIF name = 'MicroTimestamp' THEN
        RETURN timestamp '1970-01-01' + (plain || ' microseconds')::interval;
    ELSIF name = 'ZonedTimestamp' AND plain ~ '^-\d' THEN
        RETURN lpad((1 - left(plain, 5)::int)::text, 4, '0') || substr(plain, 6) || ' BC';
    ELSIF schema ->> 'type' = 'bytes' THEN
        RETURN decode(plain, 'base64');
    END IF;
    RETURN plain;
END $$;

-- `upserts` is for a stream whose snapshot was read among its changes.
CREATE FUNCTION replay.apply(line json, upserts bool) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    event json := line -> 'payload';
    op text := event ->> 'op';
    target regclass := format('%I.%I', event #>> '{source,schema}', event #>> '{source,table}');
    rows text := CASE (SELECT relkind FROM pg_class WHERE oid = target) WHEN 'p' THEN '' ELSE 'ONLY ' END || target;
    old json := CASE WHEN json_typeof(event -> 'before') = 'object' THEN event -> 'before' ELSE event -> 'after' END;
    names text; news text; by_key text; by_all text; removal text; insertion text; count bigint;
BEGIN
    IF op = 't' THEN
        EXECUTE 'DELETE FROM ' || rows;
        RETURN;
    END IF;
    SELECT string_agg(quote_ident(attname), ', ') FILTER (WHERE attgenerated = ''),
           string_agg(CASE WHEN event -> 'after' ->> attname::text = '__debezium_unavailable_value'
               THEN 'gone.' || quote_ident(attname)
               ELSE format('%L::%s', replay.spell(event -> 'after' -> attname::text, field), type) END, ', ')
               FILTER (WHERE attgenerated = ''),
           string_agg(format('%I = %L::%s', attname, was, type), ' AND ') FILTER (WHERE field ->> 'optional' = 'false'),
           string_agg(format('%I::text IS NOT DISTINCT FROM %L::%s::text', attname, was, type), ' AND ')
      INTO names, news, by_key, by_all
      FROM json_array_elements(line #> '{schema,fields,1,fields}') field
      JOIN pg_attribute ON attrelid = target AND attname = field ->> 'field',
           format_type(atttypid, atttypmod) type, replay.spell(old -> attname::text, field) was;
    removal := format('DELETE FROM %1$s WHERE (tableoid, ctid) = (SELECT tableoid, ctid FROM %1$s WHERE %2$s LIMIT 1)',
                      rows, coalesce(by_key, by_all, 'true'));
    insertion := format('INSERT INTO %s %s SELECT %s', target, '(' || names || ') OVERRIDING SYSTEM VALUE', news);
    IF upserts AND (by_key IS NOT NULL OR op IN ('u', 'd')) THEN
        EXECUTE removal;
    END IF;
    IF upserts AND op = 'd' THEN
        RETURN;
    END IF;
    EXECUTE CASE WHEN op = 'd' THEN removal WHEN op <> 'u' OR upserts THEN insertion
        ELSE format('WITH gone AS (%s RETURNING *) %s FROM gone', removal, insertion) END;
    GET DIAGNOSTICS count = ROW_COUNT;
    IF count <> 1 THEN
        RAISE 'there is no row for %', event;
    END IF;
END $$;
