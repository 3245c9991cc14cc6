#include "dataplane/quic/credentials.h"

#include <glib.h>
#include <stdatomic.h>

#include "dataplane/base/log.h"
#include "dataplane/runtime/lookout.h"

enum {
    DAY_SECONDS = 24 * 60 * 60,
    NOTICE_SECONDS = 14 * DAY_SECONDS
};

/* Two files that are taken up together. */
struct pair {
    const char *settings[2];
    char *paths[2];
    struct pem texts[2]; /* As of the last look. */
    bool is_news;        /* They have not been taken up. */
};

struct credentials {
    char *node;
    char *subject;
    struct pair trust_files;
    struct pair identity_files;
    struct identity *successor; /* It was read, and peers would refuse it so far. Or NULL. */
    time_t review_after;
    struct lookout lookout;

    pthread_mutex_t lock; /* Held only to copy these. The thread that looks reads them without. */
    _Atomic uint64_t edition;
    struct trust *trust;
    struct identity *identity;
};

/* Returns whether the files have changed, and then stayed as they are since the last time. */
static bool read_pair(struct pair *pair)
{
    bool is_steady = true;
    for (unsigned index = 0; index < 2; index++) {
        struct pem text = pem_read(pair->settings[index], pair->paths[index]);
        is_steady &= pem_equal(&text, &pair->texts[index]);
        pem_clear(&pair->texts[index]);
        pair->texts[index] = text;
    }
    bool is_due = is_steady && pair->is_news;
    pair->is_news = !is_steady;
    return is_due;
}

static void clear_pair(struct pair *pair)
{
    for (unsigned index = 0; index < 2; index++) {
        pem_clear(&pair->texts[index]);
        g_free(pair->paths[index]);
    }
}

static struct credentials *load(const struct credential_files *files, struct error *error)
{
    struct credentials *credentials = g_new(struct credentials, 1);
    *credentials = (struct credentials){
        .node = g_strdup(files->node),
        .subject = g_strconcat(files->node, " certificates", NULL),
        .trust_files = {.settings = {"authority", "revoked"},
                        .paths = {g_strdup(files->authority), g_strdup(files->revoked)}},
        .identity_files = {.settings = {"certificate", "private_key"},
                           .paths = {g_strdup(files->certificate), g_strdup(files->private_key)}},
        .edition = 1};
    pthread_mutex_init(&credentials->lock, NULL);
    read_pair(&credentials->trust_files);
    read_pair(&credentials->identity_files);
    credentials->trust_files.is_news = credentials->identity_files.is_news = false;
    const struct pem *trusted = credentials->trust_files.texts;
    const struct pem *own = credentials->identity_files.texts;
    if ((credentials->trust = trust_new(&trusted[0], &trusted[1], error)) != NULL &&
        (files->certificate == NULL ||
         (credentials->identity = identity_new(&own[0], &own[1], error)) != NULL))
        return credentials;
    credentials_free(credentials);
    return NULL;
}

void credentials_free(struct credentials *credentials)
{
    if (credentials == NULL)
        return;
    lookout_stop(&credentials->lookout);
    identity_release(credentials->successor);
    identity_release(credentials->identity);
    trust_release(credentials->trust);
    clear_pair(&credentials->trust_files);
    clear_pair(&credentials->identity_files);
    pthread_mutex_destroy(&credentials->lock);
    g_free(credentials->subject);
    g_free(credentials->node);
    g_free(credentials);
}

/* Whether peers that have this node's trust would accept it. Brings the next review forward to
 * when that may change. */
static bool is_acceptable(struct credentials *credentials, const struct identity *identity,
                          struct error *error)
{
    struct ruling ruling =
        trust_judge(credentials->trust, identity_chain(identity), credentials->node);
    credentials->review_after = MIN(credentials->review_after, ruling.holds_until);
    return ruling.objection == OBJECTION_NONE ||
           objection_foreseen(ruling.objection, credentials->node,
                              credentials->identity_files.paths[0], error);
}

bool credentials_check(const struct credential_files *files, struct error *error)
{
    struct credentials *credentials = load(files, error);
    bool is_sound =
        credentials != NULL &&
        (credentials->identity == NULL || is_acceptable(credentials, credentials->identity, error));
    credentials_free(credentials);
    return is_sound;
}

/* ---- Changes ---- */

/* When the certificate in use expires, for g_free. */
static char *expiry_text(const struct credentials *credentials)
{
    time_t expiry = identity_expiry(credentials->identity);
    struct tm parts = {0};
    char text[64] = "";
    gmtime_r(&expiry, &parts);
    strftime(text, sizeof text, "%F %T UTC", &parts);
    return g_strdup(text);
}

/* Takes over a reference to each. */
static void publish(struct credentials *credentials, struct trust *trust, struct identity *identity)
{
    struct credentials_view earlier = {0, credentials->trust, credentials->identity};
    pthread_mutex_lock(&credentials->lock);
    credentials->trust = trust;
    credentials->identity = identity;
    atomic_fetch_add(&credentials->edition, 1);
    pthread_mutex_unlock(&credentials->lock);
    credentials_clear_view(&earlier);
}

static void renew_trust(struct credentials *credentials)
{
    const struct pem *texts = credentials->trust_files.texts;
    struct error error;
    publish(credentials, trust_renew(credentials->trust, &texts[0], &texts[1], &error),
            identity_retain(credentials->identity));
    if (error.kind != ERROR_NONE)
        log_error("authority_faulty", credentials->subject,
                  "%s (what that file said before still counts)", error.text);
    else
        log_info("authority_changed", credentials->subject, "has read %s%s%s again", texts[0].path,
                 texts[1].path != NULL ? " and " : "", texts[1].path != NULL ? texts[1].path : "");
}

static void warn_of_keeping(const struct credentials *credentials, const struct error *cause)
{
    log_warning("certificate_kept", credentials->subject, "%s (the earlier one stays in use)",
                cause->text);
}

static void read_successor(struct credentials *credentials)
{
    const struct pem *texts = credentials->identity_files.texts;
    struct error error;
    identity_release(credentials->successor);
    credentials->successor = identity_new(&texts[0], &texts[1], &error);
    if (credentials->successor == NULL)
        warn_of_keeping(credentials, &error);
}

/* A certificate that works is not given up for one that does not, or not yet. */
static void consider_successor(struct credentials *credentials)
{
    struct error error;
    struct error ignored;
    if (!is_acceptable(credentials, credentials->successor, &error) &&
        is_acceptable(credentials, credentials->identity, &ignored)) {
        warn_of_keeping(credentials, &error);
        return;
    }
    publish(credentials, trust_retain(credentials->trust),
            g_steal_pointer(&credentials->successor));
    g_autofree char *expiry = expiry_text(credentials);
    log_info("certificate_changed", credentials->subject,
             "now uses the new certificate in %s, which expires at %s",
             credentials->identity_files.paths[0], expiry);
}

/* After each change, when a date passes, and daily, so that a warning is not lost in the log. */
static void review(struct credentials *credentials)
{
    time_t now = time(NULL);
    struct error error;
    credentials->review_after = now + DAY_SECONDS;
    if (credentials->successor != NULL)
        consider_successor(credentials);
    time_t expiry = identity_expiry(credentials->identity);
    if (!is_acceptable(credentials, credentials->identity, &error)) {
        log_error("certificate_invalid", credentials->subject, "%s", error.text);
    } else if (expiry - now < NOTICE_SECONDS) {
        g_autofree char *text = expiry_text(credentials);
        log_warning("certificate_expiring", credentials->subject,
                    "the certificate in %s expires at %s; put a new one there before then",
                    credentials->identity_files.paths[0], text);
    } else {
        credentials->review_after = MIN(credentials->review_after, expiry - NOTICE_SECONDS);
    }
}

struct credentials *credentials_open(const struct credential_files *files, struct error *error)
{
    struct credentials *credentials = load(files, error);
    if (credentials != NULL)
        review(credentials);
    return credentials;
}

void credentials_look(struct credentials *credentials)
{
    bool has_new_trust = read_pair(&credentials->trust_files);
    bool has_new_identity = read_pair(&credentials->identity_files);
    if (has_new_trust)
        renew_trust(credentials);
    if (has_new_identity)
        read_successor(credentials);
    if (has_new_trust || has_new_identity || time(NULL) > credentials->review_after)
        review(credentials);
}

static void look(void *credentials)
{
    credentials_look(credentials);
}

void credentials_watch(struct credentials *credentials)
{
    lookout_start(&credentials->lookout, "certificates", look, credentials);
}

/* ---- Views ---- */

bool credentials_update_view(struct credentials *credentials, struct credentials_view *view)
{
    if (atomic_load(&credentials->edition) == view->edition)
        return false;
    credentials_clear_view(view);
    pthread_mutex_lock(&credentials->lock);
    *view = (struct credentials_view){atomic_load(&credentials->edition),
                                      trust_retain(credentials->trust),
                                      identity_retain(credentials->identity)};
    pthread_mutex_unlock(&credentials->lock);
    return true;
}

void credentials_clear_view(struct credentials_view *view)
{
    trust_release(view->trust);
    identity_release(view->identity);
    *view = (struct credentials_view){0};
}
