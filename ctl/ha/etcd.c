#include "ctl/ha/etcd.h"

#include <curl/curl.h>
#include <inttypes.h>

#include "ctl/node/report.h"

enum {
    LEASE_SECONDS = 2, /* The least that etcd grants with its usual election timeout. */
    PATIENCE_MILLISECONDS = 1000,
    ANSWER_LIMIT = 1 << 20,
};

struct etcd {
    struct registry interface;
    const struct etcd_config *config;
    const struct node_config *node;
    char *prefix;
    CURL *curl; /* It keeps its connections. */
    unsigned favourite;
    char *lease; /* Its id, or NULL. */
};

/* ---- Requests ---- */

/* NOLINTNEXTLINE(readability-non-const-parameter): libcurl sets the type. */
static size_t collect(char *bytes, size_t size, size_t count, void *answer)
{
    g_string_append_len(answer, bytes, (gssize)(size * count));
    return ((GString *)answer)->len <= ANSWER_LIMIT ? size * count : 0;
}

static json_t *post(struct etcd *etcd, const char *path, const char *body, struct error *error)
{
    const char *endpoint = etcd->config->endpoints[etcd->favourite];
    g_autofree char *url =
        g_strconcat(endpoint, g_str_has_suffix(endpoint, "/") ? "v3/" : "/v3/", path, NULL);
    g_autoptr(GString) text = g_string_new(NULL);
    curl_easy_setopt(etcd->curl, CURLOPT_URL, url);
    curl_easy_setopt(etcd->curl, CURLOPT_COPYPOSTFIELDS, body);
    curl_easy_setopt(etcd->curl, CURLOPT_WRITEDATA, text);
    CURLcode outcome = curl_easy_perform(etcd->curl);
    json_auto_t *answer = json_loadb(text->str, text->len, 0, NULL);
    json_t *result = json_object_get(answer, "result"); /* As a stream has it. */
    result = result != NULL ? result : answer;
    if (outcome == CURLE_OK && json_object_get(result, "header") != NULL)
        return json_incref(result);
    const char *cause =
        outcome != CURLE_OK ? curl_easy_strerror(outcome) : member_text(answer, "error");
    fail(error, ERROR_UNAVAILABLE,
         "cannot use etcd at %s: %s; check that it runs, and `etcd` in [cluster]", endpoint,
         cause[0] != '\0' ? cause : "its answer is not one of etcd's version 3");
    return NULL;
}

/* Takes over the request. A swap that is tried twice only fails the second time. */
static json_t *call(struct etcd *etcd, const char *path, json_t *request, struct error *error)
{
    g_autofree char *body = json_dumps(request, JSON_COMPACT);
    json_decref(request);
    unsigned count = g_strv_length(etcd->config->endpoints);
    for (unsigned tried = 0; tried < count; tried++) {
        json_t *answer = post(etcd, path, body, error);
        if (answer != NULL)
            return answer;
        etcd->favourite = (etcd->favourite + 1) % count;
    }
    return NULL;
}

static json_t *encode(const char *first, const char *second)
{
    g_autofree char *text = g_strconcat(first, second, NULL);
    g_autofree char *encoded = g_base64_encode((const uint8_t *)text, strlen(text));
    return json_string(encoded);
}

static json_t *whole_range(const struct etcd *etcd)
{
    return json_pack("{so so}", "key", encode(etcd->prefix, ""), "range_end",
                     encode(etcd->prefix, "~"));
}

static const json_t *find_key(const struct etcd *etcd, const json_t *range, const char *name)
{
    json_auto_t *key = encode(etcd->prefix, name);
    return find_by_member(json_object_get(range, "kvs"), "key", json_string_value(key));
}

/* ---- The charter ---- */

static json_t *encode_charter(const struct etcd *etcd, const struct charter *charter)
{
    json_t *fresh = json_array();
    for (unsigned index = 0; index < etcd->node->instances->len; index++) {
        if ((charter->fresh & 1U << index) != 0)
            json_array_append_new(fresh, json_string(node_instance(etcd->node, index)->name));
    }
    json_auto_t *value =
        json_pack("{sI sI ss so}", "epoch", (json_int_t)charter->epoch, "previous",
                  (json_int_t)charter->previous, "active",
                  node_instance(etcd->node, charter->active)->name, "fresh", fresh);
    g_autofree char *text = json_dumps(value, JSON_COMPACT);
    return encode(text, "");
}

/* A name that the configuration lacks stands at INSTANCE_LIMIT, so that a swap takes it out. */
static struct charter decode_charter(const struct etcd *etcd, const json_t *entry)
{
    size_t size = 0;
    g_autofree uint8_t *text = g_base64_decode(member_text(entry, "value"), &size);
    json_auto_t *value = json_loadb((const char *)text, size, 0, NULL);
    struct charter charter = {
        .revision = g_ascii_strtoull(member_text(entry, "mod_revision"), NULL, 10),
        .epoch = (uint32_t)member_count(value, "epoch"),
        .previous = (uint32_t)member_count(value, "previous"),
        .active = node_find_instance(etcd->node, member_text(value, "active"))};
    const json_t *fresh = json_object_get(value, "fresh");
    for (size_t index = 0; index < json_array_size(fresh); index++) {
        const char *name = json_string_value(json_array_get(fresh, index));
        charter.fresh |= 1U << node_find_instance(etcd->node, name != NULL ? name : "");
    }
    return charter;
}

/* One that has run out is answered with no time to live. */
static bool renew_lease(struct etcd *etcd, struct error *error)
{
    if (etcd->lease == NULL)
        return true;
    json_auto_t *answer =
        call(etcd, "lease/keepalive", json_pack("{ss}", "ID", etcd->lease), error);
    if (answer != NULL && json_object_get(answer, "TTL") == NULL)
        g_clear_pointer(&etcd->lease, g_free);
    return answer != NULL;
}

static bool read_charter(struct registry *registry, struct charter *charter, struct error *error)
{
    struct etcd *etcd = (struct etcd *)registry;
    json_auto_t *range =
        renew_lease(etcd, error) ? call(etcd, "kv/range", whole_range(etcd), error) : NULL;
    const json_t *entry = find_key(etcd, range, "charter");
    const json_t *lease = find_key(etcd, range, "lease");
    *charter = entry != NULL ? decode_charter(etcd, entry) : (struct charter){0};
    if (lease != NULL)
        charter->lease =
            g_strcmp0(member_text(lease, "lease"), etcd->lease) == 0 ? LEASE_OURS : LEASE_ANOTHERS;
    return range != NULL;
}

static bool swap_charter(struct registry *registry, const struct charter *charter,
                         struct error *error)
{
    struct etcd *etcd = (struct etcd *)registry;
    if (etcd->lease == NULL) {
        json_auto_t *grant =
            call(etcd, "lease/grant", json_pack("{si}", "TTL", LEASE_SECONDS), error);
        if (grant == NULL)
            return false;
        etcd->lease = g_strdup(member_text(grant, "ID"));
    }
    json_t *request = json_pack(
        "{s[{so ss ss so}] s[{s{so so}} {s{so so ss}}]}", "compare", "key",
        encode(etcd->prefix, "charter"), "target", "MOD", "result", "EQUAL", "mod_revision",
        json_sprintf("%" PRIu64, charter->revision), "success", "request_put", "key",
        encode(etcd->prefix, "charter"), "value", encode_charter(etcd, charter), "request_put",
        "key", encode(etcd->prefix, "lease"), "value",
        encode(node_instance(etcd->node, charter->active)->name, ""), "lease", etcd->lease);
    json_auto_t *answer = call(etcd, "kv/txn", request, error);
    return answer != NULL && (member_flag(answer, "succeeded") ||
                              fail(error, ERROR_UNAVAILABLE,
                                   "another instance has just changed the charter in etcd"));
}

/* ---- The rest ---- */

struct registry *etcd_new(const struct config *config, const struct node_config *node)
{
    static const struct registry_operations operations = {read_charter, swap_charter};
    if (config->etcd.endpoints == NULL)
        return NULL;
    struct etcd *etcd = g_new0(struct etcd, 1);
    etcd->interface.operations = &operations;
    etcd->config = &config->etcd;
    etcd->node = node;
    etcd->prefix = g_strdup_printf("/tailrace/%s/%s/", config->cluster, node->name);
    etcd->curl = curl_easy_init();
    curl_easy_setopt(etcd->curl, CURLOPT_NOSIGNAL, 1L);
    curl_easy_setopt(etcd->curl, CURLOPT_PROXY, "");
    curl_easy_setopt(etcd->curl, CURLOPT_TIMEOUT_MS, (long)PATIENCE_MILLISECONDS);
    curl_easy_setopt(etcd->curl, CURLOPT_WRITEFUNCTION, collect);
    curl_easy_setopt(etcd->curl, CURLOPT_SSLCERT, config->etcd.certificate);
    curl_easy_setopt(etcd->curl, CURLOPT_SSLKEY, config->etcd.key);
    if (config->etcd.authority != NULL)
        curl_easy_setopt(etcd->curl, CURLOPT_CAINFO, config->etcd.authority);
    return &etcd->interface;
}

void etcd_free(struct registry *registry)
{
    struct etcd *etcd = (struct etcd *)registry;
    if (etcd == NULL)
        return;
    curl_easy_cleanup(etcd->curl);
    g_free(etcd->prefix);
    g_free(etcd->lease);
    g_free(etcd);
}

void etcd_resign(struct registry *registry)
{
    struct etcd *etcd = (struct etcd *)registry;
    struct error ignored; /* It runs out. */
    if (etcd != NULL && etcd->lease != NULL)
        json_decref(call(etcd, "lease/revoke", json_pack("{ss}", "ID", etcd->lease), &ignored));
}

bool etcd_forget(struct registry *registry, struct error *error)
{
    struct etcd *etcd = (struct etcd *)registry;
    json_auto_t *answer = call(etcd, "kv/deleterange", whole_range(etcd), error);
    return answer != NULL;
}
