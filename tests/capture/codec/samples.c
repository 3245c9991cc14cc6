#include "tests/capture/codec/samples.h"

const char sample_definitions[] =
    "SET search_path = public, elsewhere; CREATE EXTENSION pageinspect; CREATE SCHEMA elsewhere;"
    "CREATE EXTENSION citext; CREATE EXTENSION hstore SCHEMA elsewhere; CREATE EXTENSION ltree;"
    "CREATE FUNCTION r(n int) RETURNS int RETURN floor(random() * n);"
    "CREATE FUNCTION big() RETURNS int8 RETURN ((random() - 0.5) * 10 ^ r(19))::int8;"
    "CREATE FUNCTION f() RETURNS float8 RETURN (random() - 0.5) * 10 ^ (r(60) - 30);"
    "CREATE FUNCTION num() RETURNS numeric RETURN (big() || 'e' || r((10 ^ r(4))::int) - "
    "5)::numeric;"
    "CREATE FUNCTION frac() RETURNS numeric RETURN (big() || 'e-' || r(90))::numeric;"
    "CREATE FUNCTION words(n int) RETURNS text RETURN (SELECT coalesce(string_agg("
    "  chr(1 + r((ARRAY[40, 127, 3000])[1 + r(3)])), ''), '') FROM generate_series(1, n));"
    "CREATE FUNCTION moment() RETURNS timestamp RETURN '2000-01-01'::timestamp"
    "  + (random() - 0.5) * interval '4000 years';"
    "CREATE FUNCTION zoned() RETURNS timetz RETURN format('%s%s%s:%s', moment()::time,"
    "  (ARRAY['+', '-'])[1 + r(2)], r(16), r(60))::timetz;"
    "CREATE FUNCTION address() RETURNS inet RETURN CASE r(2)"
    "  WHEN 0 THEN set_masklen('0.0.0.0'::inet + (random() * 4294967295)::int8, r(33))"
    "  ELSE set_masklen(regexp_replace(md5(random()::text), '(....)(?!$)', '\\1:', 'g')::inet,"
    "  r(129)) END;"
    "CREATE FUNCTION unsigned() RETURNS int8 RETURN floor(random() * 4294967296);"
    "CREATE FUNCTION running() RETURNS text RETURN '1:9000000000:' || array_to_string(ARRAY("
    "  SELECT n * 400000000::int8 + r(9999) FROM generate_series(1, r(20)) n), ',');"
    "CREATE FUNCTION points() RETURNS text RETURN (SELECT string_agg(point(f(), f())::text, ',')"
    "  FROM generate_series(0, r(20)));"
    "CREATE FUNCTION doc(depth int) RETURNS jsonb LANGUAGE plpgsql AS $$ BEGIN"
    "  CASE r(CASE depth WHEN 0 THEN 5 ELSE 9 END)"
    "  WHEN 0 THEN RETURN to_jsonb(words(r(9))); WHEN 1 THEN RETURN to_jsonb(num());"
    "  WHEN 2 THEN RETURN to_jsonb(frac()); WHEN 3 THEN RETURN to_jsonb(r(2) = 0);"
    "  WHEN 4 THEN RETURN 'null';"
    "  WHEN 5, 6 THEN RETURN (SELECT coalesce(jsonb_agg(doc(depth - 1)), '[]')"
    "    FROM generate_series(1, r(CASE depth WHEN 1 THEN 70 ELSE 4 END)));"
    "  ELSE RETURN (SELECT coalesce(jsonb_object_agg(words(r(6)), doc(depth - 1)), '{}')"
    "    FROM generate_series(1, r(CASE depth WHEN 1 THEN 70 ELSE 4 END))); END CASE; END $$;"
    "CREATE FUNCTION pick(VARIADIC choices text[]) RETURNS text RETURN choices[1 + "
    "r(cardinality(choices))];"
    "CREATE FUNCTION label() RETURNS text RETURN left(md5(words(3)), 1 + r(20));"
    "CREATE FUNCTION route(n int) RETURNS text RETURN (SELECT string_agg(label(), '.') FROM "
    "generate_series(0, r(n)));"
    "CREATE FUNCTION term() RETURNS text RETURN label() || pick('', '', '*', '@', '%', '*@%');"
    "CREATE FUNCTION lexeme() RETURNS text RETURN label() || pick('', '', ':*', ':AC', ':*D');"
    "CREATE FUNCTION logic(depth int, leaf text, VARIADIC signs text[]) RETURNS text LANGUAGE "
    "plpgsql AS $$"
    " DECLARE word text; BEGIN IF depth = 0 OR r(5) = 0 THEN EXECUTE 'SELECT ' || leaf INTO word;"
    "  RETURN pick('', '!') || word; END IF; RETURN format('%s(%s %s %s)', pick('', '', '!'),"
    "  logic(depth - 1, leaf, VARIADIC signs), pick(VARIADIC signs), logic(depth - 1, leaf, "
    "VARIADIC signs)); END $$;"
    "CREATE FUNCTION steps(depth int) RETURNS text LANGUAGE plpgsql AS $$ BEGIN RETURN CASE r(6)"
    "  WHEN 0 THEN '.' || to_json(words(r(5))) WHEN 1 THEN pick('.*', '[*]', '.size()', '.abs()') "
    "ELSE"
    "  CASE WHEN depth = 0 THEN '' WHEN r(2) = 0 THEN format('[%s, 1 to %s]', sums(depth - 1), "
    "sums(0))"
    "  ELSE format(' ? (@ %s %s %s !(exists (@%s)))', pick('==', '!=', '<', '<=', '>', '>='), "
    "sums(depth - 1),"
    "  pick('&&', '||'), steps(depth - 1)) END END; END $$;"
    "CREATE FUNCTION sums(depth int) RETURNS text LANGUAGE plpgsql AS $$ BEGIN RETURN CASE"
    "  WHEN depth = 0 OR r(3) = 0 THEN pick('$', '$v', 'true', 'null', '(' || frac() || ')', "
    "'\"s\"') || steps(depth) || steps(depth)"
    "  ELSE format('%s(%s %s %s)', pick('', '', '-', '+'), sums(depth - 1), pick('+', '-', '*', "
    "'/', '%'), sums(depth - 1)) END; END $$;"
    "CREATE TYPE extended AS (a citext, b ltree[], c hstore, d lquery);"
    "CREATE TYPE mood AS ENUM ('sad', '', 'très bien');"
    "CREATE DOMAIN price AS numeric; CREATE DOMAIN prices AS price[];"
    "CREATE TYPE textrange AS RANGE (subtype = text);"
    "CREATE TYPE smallrange AS RANGE (subtype = int2);"
    "CREATE TYPE pair AS (a bool, b int8, c text, d mood, e int2[]);"
    "CREATE TYPE nest AS (a pair, b pair[], c numrange, d jsonb);"
    "CREATE TABLE packed AS SELECT repeat('abc', 9000) AS long;";

const struct sample scalar_samples[] = {
    {"bool", "('t'), ('f')", "r(2) = 0", false},
    {"int2", "('-32768'), ('32767')", "r(65536) - 32768", false},
    {"int4", "('-2147483648'), ('2147483647')", "big() % 2147483647", false},
    {"int8", "('-9223372036854775808'), ('9223372036854775807')", "big()", false},
    {"float4", "('NaN'), ('-0'), ('-Infinity'), ('1e-45')", "f()", false},
    {"float8", "('NaN'), ('-0'), ('Infinity'), ('5e-324')", "f()", false},
    {"numeric",
     "('NaN'), ('Infinity'), ('-Infinity'), ('0'), ('0.000'), ('1e131071'), ('-1e-16383'),"
     "('1e255'), ('1e256'), ('1e-63'), ('1e-64'), (repeat('9', 131072))",
     "CASE r(2) WHEN 0 THEN num() ELSE frac() END", true},
    {"money", "('-92233720368547758.08')", "big() / 1000", false},
    {"text", "(''), (repeat('x', 126)), (repeat('x', 127)), (repeat('ab', 5000)), (words(20000))",
     "repeat(words(r(300)), 1 + r(2) * r(40))", true},
    {"text COMPRESSION lz4",
     "(repeat('ab', 5000)), (repeat(words(9000), 9)), (repeat('a', 9000000))",
     "repeat(words(r(300)), r(40))", true},
    {"varchar", "('')", "words(r(20))", true},
    {"char(30)", "('')", "words(r(20))", true},
    {"name", "(''), (repeat('n', 63))", "words(r(20))", false},
    {"\"char\"", "(''), ('\\377')", "r(256) - 128", false},
    {"bytea", "(''), ('\\x0001ff')", "convert_to(words(r(200)), 'UTF8') || int8send(big())", true},
    {"refcursor", "('')", "words(r(20))", true},
    {"uuid", "(repeat('f', 32))", "md5(words(9))", false},
    {"json", "(' {\"a\" : 1, \"a\":2} ')", "doc(2)::text", true},
    {"jsonb",
     "('{}'), ('[]'), ('0'), ('-0.0100'), ('\"\\u001f\\u007f\\\\\\\"/\"'), ('[1e-400, 1e400]'),"
     "('{\"\": {\"\": []}}'), (repeat('[{\"a\":', 1500) || '1' || repeat('}]', 1500))",
     "doc(3)", false},
    {"xml", "(''), ('<a b=\"encoding\">é</a>'), ('<?xml-x encoding=\"a\"?><a/>')",
     "xmlelement(name a, xmlattributes(label() AS b), 'é<' || label(), xmlcomment(label()))", true},
    {"date", "('infinity'), ('-infinity'), ('4713-01-01 BC')", "moment()", false},
    {"time", "('00:00'), ('24:00')", "moment()", false},
    {"timetz", "('24:00-15:59'), ('00:00+15:59')", "zoned()", false},
    {"timestamp", "('infinity'), ('294276-12-31 23:59:59.999999')", "moment()", false},
    {"timestamptz", "('-infinity')", "moment()", false},
    {"interval", "('-178000000 years'), ('1 mon -2 days 3 us')", "age(moment(), moment())", false},
    {"inet", "('0.0.0.0/0'), ('::1'), ('2001:db8::1/33')", "address()", false},
    {"cidr", "('10/8'), ('2001:db8::/32')", "address()", false},
    {"macaddr", "('ff:ff:ff:ff:ff:ff')", "left(md5(words(9)), 12)", false},
    {"macaddr8", "('00:00:00:00:00:00:00:01')", "left(md5(words(9)), 16)", false},
    {"bit(13)", "('1000000000001')", "big()", false},
    {"varbit", "(''), ('1'), ('10000001')", "left(big()::bit(64)::text, r(65))", false},
    {"oid", "('0'), ('4294967295')", "unsigned()", false},
    {"xid", "('0'), ('4294967295')", "unsigned()::text", false},
    {"cid", "('0'), ('4294967295')", "unsigned()::text", false},
    {"xid8", "('18446744073709551615')", "abs(big())::text", false},
    {"tid", "('(4294967295,65535)')", "format('(%s,%s)', unsigned(), r(65536))", false},
    {"pg_lsn", "('FFFFFFFF/FFFFFFFE')", "'0/0'::pg_lsn + abs(big())", false},
    {"pg_snapshot", "('10:20:'), ('10:20:10,14')", "running()", false},
    {"txid_snapshot", "('10:20:10,14')", "running()", false},
    {"point", "('(NaN,Infinity)')", "point(f(), f())", false},
    {"lseg", "('[(0,0),(0,0)]')", "lseg(point(f(), f()), point(f(), f()))", false},
    {"box", "('(0,0),(1,2)')", "box(point(f(), f()), point(f(), f()))", false},
    {"line", "('{1,2,3}')", "format('{1,%s,%s}', f(), f())", false},
    {"circle", "('<(0,0),0>')", "circle(point(f(), f()), abs(f()))", false},
    {"path", "('[(1,2)]'), ('((1,2),(3,4))')", "format(pick('[%s]', '(%s)'), points())", false},
    {"polygon", "('((1,2))')", "points()", false},
    {"tsvector", "(''), ('a bb:1A,16383 ccc:2 d'), (repeat('w', 2046))",
     "setweight(to_tsvector('simple', words(r(200))), pick('A', 'B', 'C', 'D')::\"char\")"
     " || strip(to_tsvector('simple', words(9)))",
     false},
    {"tsquery", "(''), ('!!a'), ('a <0> b <16384> c'), (repeat('w', 2046)), ('''é b'':*')",
     "logic(r(5), 'lexeme()', '&', '|', '<->', '<3>')", false},
    {"jsonpath",
     "('$'), ('strict $.**.**{2}.**{last}.**{1 to last}.**{last to 3}.**{0 to 4}[last, 1 to "
     "last]'),"
     "('$.type().floor().ceiling().double().keyvalue().datetime().datetime(\"HH24\")'), ('(1 + "
     "2).abs()'),"
     "('$ ? ((@ starts with \"a\\n\") is unknown || (@ + 1) like_regex \"^\\\\d\" flag \"ismq\")'),"
     "('$.a like_regex \"b\"'), ('false'), ('-1.50e3'), ('$' || repeat(' + 1', 2000))",
     "pick('', 'strict ') || sums(3)", true},
    {0},
};

const struct sample container_samples[] = {
    {"mood", "('sad'), ('')", "(enum_range(NULL::mood))[1 + r(3)]", false},
    {"price", "('NaN')", "frac()", true},
    {"prices", "('{}'), ('{NULL}')", "ARRAY[frac(), NULL, num()]", false},
    {"int4[]", "('{}'), ('[-3:-2][5:6]={{1,NULL},{3,4}}'), ('{{{{{{1}}}}}}')",
     "ARRAY(SELECT nullif(r(9), 0) FROM generate_series(1, r(90)))", false},
    {"text[]", "('{\"\",NULL}'), (array_fill('abc'::text, '{5000}')::text)",
     "ARRAY(SELECT nullif(words(r(7)), '') FROM generate_series(1, r(30)))", false},
    {"bool[]", "('{t,NULL,f}')",
     "array_fill(r(2) = 0, ARRAY[r(20), 1 + r(3)], ARRAY[r(9) - 4, r(9)])", false},
    {"name[]", "('{a,b}')", "ARRAY[words(3)]", false},
    {"timetz[]", "('{01:00+1,02:00-2,NULL}')", "ARRAY[zoned(), NULL, zoned()]", false},
    {"macaddr[]", "('{010203040506,0708090a0b0c}')", "ARRAY[left(md5(words(9)), 12)]", false},
    {"path[]", "('{\"[(1,2)]\",\"[(3,4)]\"}')", "ARRAY[path(polygon(box(point(f(), 1))))]", false},
    {"jsonb[]", "('{1,NULL,[]}')", "ARRAY[doc(1), doc(1)]", false},
    {"mood[]", "('{sad,NULL}')",
     "ARRAY(SELECT (enum_range(NULL::mood))[r(4)] FROM generate_series(0, r(9)))", false},
    {"int2vector", "(''), ('1 2')", "(r(65536) - 32768) || ' ' || r(99)", false},
    {"oidvector", "(''), ('0 4294967295')", "r(2000000000) || ' ' || r(99)", false},
    {"int4range", "('empty'), ('(,)'), ('[1,)'), ('(,1]')", "int4range(-r(99), r(99))", true},
    {"int8range", "('(,5)')", "int8range(-abs(big()), abs(big()))", true},
    {"numrange", "('[1.0,1.00]')", "numrange(-abs(frac()), abs(num()), '(]')", true},
    {"daterange", "('[-infinity,infinity]')", "daterange(moment()::date, NULL)", true},
    {"tsrange", "('empty')", "tsrange(NULL, moment())", true},
    {"tstzrange", "('empty'), ('[-infinity,infinity]')",
     "tstzrange(moment(), 'infinity', pick('()', '[]'))", true},
    {"tstzrange[]", "('{empty,\"(,)\"}')", "ARRAY[tstzrange(moment(), NULL), 'empty']", false},
    {"textrange", "('[\"\",a]')", "textrange('a' || words(r(99)), 'b' || words(r(99)))", true},
    {"int4multirange", "('{}'), ('{(,)}'), ('{(,1),[5,6),[9,)}')",
     "(SELECT range_agg(int4range(n * 9, n * 9 + r(9))) FROM generate_series(0, r(30)) n)", false},
    {"int8multirange", "('{}'), ('{(,-9223372036854775807),[9223372036854775806,)}')",
     "int8multirange(int8range(NULL, -abs(big())), int8range(abs(big()), NULL))", false},
    {"nummultirange", "('{}'), ('{[-Infinity,0.0],(1e-99,NaN]}')",
     "nummultirange(numrange(NULL, -abs(frac())), numrange(abs(num()), 'Infinity'))", true},
    {"datemultirange", "('{}'), ('{[-infinity,infinity]}')",
     "(SELECT range_agg(daterange(day, day + r(99))) FROM"
     " (SELECT moment()::date FROM generate_series(0, r(9))) days (day))",
     false},
    {"tsmultirange", "('{}'), ('{(,)}')", "tsmultirange(tsrange(moment(), NULL))", false},
    {"tstzmultirange", "('{}')", "tstzmultirange(tstzrange(NULL, moment()))", false},
    {"smallmultirange", "('{(,1),[3,4],[6,)}')",
     "smallmultirange(smallrange('-1', r(32768)::int2))", true},
    {"textmultirange", "('{[a,bb],[ccc,)}')",
     "(SELECT range_agg(textrange(n || 'a' || words(r(99)), n || 'b' || words(r(99))))"
     " FROM generate_series(0, r(9)) n)",
     false},
    {"pair", "('(,,,,)'), ('(t,1,x,sad,{1})')",
     "ROW(r(2) = 0, nullif(big(), 0), CASE r(4) WHEN 0 THEN (SELECT long FROM packed)"
     " ELSE words(r(99)) END, 'sad', ARRAY[r(9)])",
     false},
    {"nest", "('(,,,)')",
     "ROW(ROW(true, big(), words(3), NULL, NULL), ARRAY[ROW(NULL, 1, words(r(9)), '', '{}')::pair,"
     " NULL], numrange(frac(), NULL), doc(1))",
     false},
    {0},
};

const struct sample extension_samples[] = {
    {"citext", "(''), ('MiXed'), (repeat('Ab', 5000))", "words(r(200))", true},
    {"hstore",
     "(''), ('\"\"=>\"\"'), ('a=>NULL, b=>\"NULL\"'), (hstore('k', repeat('v', 9000))::text)",
     "(SELECT coalesce(hstore(array_agg(words(r(9))), array_agg(nullif(words(r(5)), ''))), '')"
     " FROM generate_series(1, r(40))) - words(1) || hstore(words(2), NULL)",
     false},
    {"ltree", "(''), ('a'), (repeat('x', 255)), (repeat('a.', 65534) || 'a')",
     "subpath(route(9)::ltree || route(3)::ltree, r(2))", true},
    {"lquery", "('*'), ('*{0}'), ('*{,3}.*{2,}.*{1,65535}'), ('a{,}.!b|c%@*{0,0}'), ('abcdefgh')",
     "(SELECT string_agg(CASE r(4) WHEN 0 THEN '*' ELSE pick('', '!') || term() ||"
     " pick('', '|' || term()) END || pick('', '', '{2}', '{,}', '{1,}', '{,' || r(99) || '}', "
     "'{3,7}'), '.')"
     " FROM generate_series(0, r(9)))",
     false},
    {"ltxtquery", "('a'), ('!(!a)'), ('!(a | b) & (c | d)'), (repeat('a | ', 3000) || 'a')",
     "logic(r(5), 'term()', '&', '|')", false},
    {"hstore[]", "('{\"\",NULL}')", "ARRAY[hstore(words(3), words(r(9))), hstore('a', NULL)]",
     false},
    {"extended", "('(,,,)')",
     "ROW(words(r(9)), ARRAY[route(3)::ltree, '', route(9)::ltree], hstore(words(1), words(9)), "
     "route(2))",
     false},
    {0},
};

const struct sample samples_since_17[] = {
    {"jsonpath",
     "('$.bigint().boolean().date().integer().number().string()'), "
     "('$.decimal().decimal(4).decimal(+4, -2)'),"
     "('$.time().time(1).time_tz().time_tz(2).timestamp().timestamp(3).timestamp_tz().timestamp_tz("
     "4)')",
     "format('$.decimal(%s, %s).time(%s)', r(99), r(9), r(7))", true},
    {0},
};

const char pgvector_definitions[] =
    "CREATE EXTENSION vector SCHEMA elsewhere; CREATE DOMAIN embedding AS vector(3);"
    "CREATE FUNCTION reals(n int) RETURNS real[] RETURN ARRAY(SELECT r(2) * (random() - 0.5) * 10 "
    "^ (r(9) - 4)"
    " FROM generate_series(0, n))::real[]";

const struct sample pgvector_samples[] = {
    {"vector", "('[0]'), ('[-0,1e-45,3.4e38]'), (reals(15999)::vector::text)", "reals(r(900))",
     false},
    {"halfvec", "('[0]'), ('[-0,6e-8,65504]'), (reals(15999)::halfvec::text)", "reals(r(900))",
     false},
    {"sparsevec", "('{}/1'), ('{1:-1,1000000000:1e-45}/1000000000')", "reals(r(900))::vector",
     false},
    {"embedding[]", "('{NULL}')", "ARRAY[reals(2)::vector, NULL, reals(2)::vector]", false},
    {0},
};
