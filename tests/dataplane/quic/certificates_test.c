/* Links that certificates authenticate. All spans are simulated time, but the dates are real. */
#include "dataplane/quic/link.h"
#include "tests/dataplane/quic/pair.h"
#include "tests/dataplane/quic/papers.h"

static const struct minted *authority;

static void set_up(void)
{
    log_keep();
    authority = mint(.common_name = "shop", .is_authority = true);
}

TestSuite(certificates, .init = set_up, .timeout = 300);

static struct node *start(struct simulation *simulation, unsigned index, unsigned dialling,
                          const struct papers *papers)
{
    struct node_options options = options_for(index, dialling);
    options.credentials = papers != NULL ? papers->credentials : NULL;
    return simulation_start(simulation, index, options);
}

static struct simulation *start_pair(unsigned dialling, const struct papers *east,
                                     const struct papers *west)
{
    struct simulation *simulation = simulation_new(test_seed());
    start(simulation, 0, dialling, east);
    start(simulation, 1, dialling, west);
    return simulation;
}

static struct simulation *link_pair(unsigned dialling, const struct papers *east,
                                    const struct papers *west)
{
    struct simulation *simulation = start_pair(dialling, east, west);
    simulate_until(simulation, 100 * MILLISECOND, both_up(simulation));
    simulation_run(simulation, 2 * SECOND);
    return simulation;
}

static void assert_refused(struct simulation *simulation, unsigned culprit, const char *fault)
{
    const char *texts[2];
    texts[culprit] = joined("refuses this node's certificate, which ", fault);
    texts[1 - culprit] = joined(
        culprit == 0 ? "the certificate of node east " : "the certificate of node west ", fault);
    assert_steady_problems(simulation, texts[0], texts[1]);
}

Test(certificates, a_node_is_named_by_a_dns_name_or_else_its_common_name_in_any_case)
{
    const struct minted *own = mint(.common_name = "West", .issuer = authority);
    const struct papers *west = papers_new("west", own, authority->text, NULL);
    own = mint(.common_name = "db1.example", .dns_name = "EAST", .ballast = 2, .issuer = authority);
    const struct papers *east = papers_new("east", own, authority->text, NULL);
    for (unsigned dialling = EAST_DIALS; dialling <= BOTH_DIAL; dialling++) {
        g_autoptr(simulation_handle) simulation = link_pair(dialling, east, west);
        simulation_run(simulation, 10 * SECOND);
        assert_never_disturbed(simulation);
        cr_assert_eq(lane_receive(simulation->nodes[1].lanes[0], NULL), LANE_OPENED);
    }
    cr_assert_eq(log_count("\n"), 0);
}

/* With the culprit as the caller and as the end that answers, and as the one that chooses or not.
 */
static void assert_refused_until_replaced(struct mint_options options, bool is_revoked,
                                          const char *fault)
{
    const char *names[] = {"east", "west"};
    for (unsigned round = 0; round < 4; round++) {
        unsigned culprit = round % 2;
        struct mint_options named = options;
        if (options.common_name == NULL)
            named.dns_name = names[culprit];
        const struct minted *bad = mint_with(named);
        const char *list = mint_list(authority, is_revoked ? bad : NULL, DAY);
        const struct minted *good = mint(.dns_name = names[1 - culprit], .issuer = authority);
        const struct papers *papers[2];
        papers[1 - culprit] = papers_new(names[1 - culprit], good, authority->text, list);
        log_keep();
        papers[culprit] = papers_new(names[culprit], bad, authority->text, list);
        cr_assert_eq(log_count("certificate_invalid"), 1);
        g_autoptr(simulation_handle) simulation =
            start_pair(round < 2 ? EAST_DIALS : WEST_DIALS, papers[0], papers[1]);
        assert_refused(simulation, culprit, fault);
        cr_assert_eq(log_count("link_refused"), 1);
        cr_assert_eq(log_count("link_stopped"), 2);
        papers_install(papers[culprit], mint(.dns_name = names[culprit], .issuer = authority));
        simulate_until(simulation, 500 * MILLISECOND, both_up(simulation));
        assert_never_disturbed(simulation);
    }
}

Test(certificates, one_from_another_authority_is_refused_though_that_has_the_same_name)
{
    const char *fault = "was not issued by a CA in `authority`; add";
    const struct minted *other = mint(.common_name = "shop", .is_authority = true);
    assert_refused_until_replaced((struct mint_options){.issuer = other}, false, fault);
    assert_refused_until_replaced((struct mint_options){0}, false, fault);
}

Test(certificates, one_that_is_out_of_date_is_refused)
{
    assert_refused_until_replaced((struct mint_options){.issuer = authority, .ends = -60}, false,
                                  "has expired");
    assert_refused_until_replaced((struct mint_options){.issuer = authority, .begins = DAY}, false,
                                  "is not valid yet");
}

Test(certificates, one_that_is_revoked_is_refused)
{
    assert_refused_until_replaced((struct mint_options){.issuer = authority}, true, "is revoked");
}

Test(certificates, one_that_is_weak_or_for_other_uses_is_refused)
{
    const struct minted *weak = mint(.algorithm = GNUTLS_PK_RSA, .bits = 1024);
    assert_refused_until_replaced((struct mint_options){.issuer = authority, .key_of = weak}, false,
                                  "rests on a weak key");
    assert_refused_until_replaced(
        (struct mint_options){.issuer = authority, .purpose = GNUTLS_KP_TLS_WWW_SERVER}, false,
        "is for other uses");
    assert_refused_until_replaced((struct mint_options){.issuer = authority, .is_authority = true},
                                  false, "is a CA's");
}

Test(certificates, one_node_cannot_act_as_another)
{
    const struct papers *east = papers_from(authority, "east");
    const struct minted *north = mint(.dns_name = "north", .issuer = authority);
    struct minted forged = *mint(.dns_name = "west", .issuer = north);
    forged.text = joined(forged.text, north->text);
    const struct minted *cases[] = {
        north,
        mint(.common_name = "west", .dns_name = "north", .issuer = authority),
        mint(.dns_name = "*", .issuer = authority),
        mint(.dns_name = "west.example", .issuer = authority),
        mint(.common_name = "wes", .issuer = authority),
        &forged,
    };
    for (size_t index = 0; index < G_N_ELEMENTS(cases); index++) {
        const struct papers *west = papers_new("west", cases[index], authority->text, NULL);
        for (unsigned dialling = EAST_DIALS; dialling <= BOTH_DIAL; dialling++) {
            g_autoptr(simulation_handle) simulation = start_pair(dialling, east, west);
            assert_refused(simulation, 1,
                           cases[index] == &forged ? "was not issued by" : "names another node");
        }
    }
}

Test(certificates, siblings_show_certificates_of_their_node)
{
    const char *holders[] = {"east", "spare"};
    for (unsigned index = 0; index < 2; index++) {
        g_autoptr(simulation_handle) simulation = simulation_new(test_seed());
        struct node_options own = {"east", "east/spare", WEST_ADDRESS, .sibling_name = "east/east",
                                   .credentials = papers_from(authority, "east")->credentials};
        struct node_options mirror = {
            "east", "east/east", EAST_ADDRESS, .sibling_name = "east/spare",
            .credentials = papers_from(authority, holders[index])->credentials};
        simulation_start(simulation, 0, own);
        simulation_start(simulation, 1, mirror);
        if (index == 0)
            simulate_until(simulation, 100 * MILLISECOND, both_up(simulation));
        if (index == 1)
            assert_steady_refusal(simulation, "east/spare names another", "names another node");
    }
}

Test(certificates, a_key_that_meets_a_certificate_is_named_at_both_ends)
{
    for (unsigned dialling = EAST_DIALS; dialling <= BOTH_DIAL; dialling++) {
        g_autoptr(simulation_handle) simulation =
            start_pair(dialling, papers_from(authority, "east"), NULL);
        assert_steady_refusal(simulation,
                              "west uses a shared key, and this node certificates; give",
                              "east uses certificates, and this node a shared key; give");
    }
}

Test(certificates, the_ends_may_have_keys_of_different_kinds)
{
    const struct minted *east =
        mint(.dns_name = "east", .issuer = authority, .algorithm = GNUTLS_PK_ECDSA, .bits = 384);
    const struct minted *west = mint(.dns_name = "west", .issuer = authority,
                                     .algorithm = GNUTLS_PK_EDDSA_ED25519, .bits = 256);
    for (unsigned dialling = EAST_DIALS; dialling <= WEST_DIALS; dialling++) {
        g_autoptr(simulation_handle) simulation =
            link_pair(dialling, papers_new("east", east, authority->text, NULL),
                      papers_new("west", west, authority->text, NULL));
        assert_never_disturbed(simulation);
    }
}

Test(certificates, a_long_rsa_chain_gets_through_small_packets_and_loss)
{
    const struct minted *rsa = mint(.algorithm = GNUTLS_PK_RSA, .bits = 2048);
    const struct minted *middle =
        mint(.common_name = "middle", .is_authority = true, .issuer = authority,
             .algorithm = GNUTLS_PK_RSA, .bits = 2048, .ballast = 60);
    const char *names[] = {"east", "west"};
    const struct papers *papers[2];
    for (unsigned index = 0; index < 2; index++) {
        struct minted own =
            *mint(.dns_name = names[index], .issuer = middle, .key_of = rsa, .ballast = 100);
        own.text = joined(own.text, middle->text);
        cr_assert_gt(strlen(own.text) * 3 / 4, UINT64_C(6) * 1200);
        papers[index] = papers_new(names[index], &own, authority->text, NULL);
    }
    for (uint32_t round = 0; round < 12; round++) {
        g_autoptr(simulation_handle) simulation = simulation_new(test_seed() + round);
        simulation->size_limit = 1200;
        simulation->delay = (round < 6 ? 1 : 100) * MILLISECOND;
        simulation->loss = round % 2 * 0.1;
        simulation->jitter = UINT64_C(5) * (round % 2) * MILLISECOND;
        start(simulation, 0, 1 + round % 3, papers[0]);
        start(simulation, 1, 1 + round % 3, papers[1]);
        simulate_until(simulation,
                       round % 2 == 1 ? 5 * SECOND : 14 * simulation->delay + 150 * MILLISECOND,
                       both_up(simulation));
    }
    cr_assert_eq(log_count("link_refused"), 0);
}

Test(certificates, a_restarted_peer_is_found_at_once_though_it_does_not_dial)
{
    struct papers *east = papers_from(authority, "east");
    struct papers *west = papers_from(authority, "west");
    g_autoptr(simulation_handle) simulation = link_pair(EAST_DIALS, east, west);
    node_kill(&simulation->nodes[1]);
    struct error error;
    credentials_free(west->credentials);
    west->credentials = credentials_open(&west->files, &error);
    start(simulation, 1, EAST_DIALS, west);
    /* Only a stateless reset comes this soon. */
    simulate_until(simulation, CONNECTION_KEEP_ALIVE + 20 * MILLISECOND,
                   log_count("has restarted") == 1 && both_up(simulation));
}

/* ---- Cards ---- */

Test(certificates, the_epoch_of_a_refused_caller_counts_for_nothing)
{
    g_autoptr(simulation_handle) simulation = simulation_new(test_seed());
    struct node_options west = options_for(1, WEST_DIALS);
    west.credentials = papers_from(authority, "west")->credentials;
    west.epoch = 5;
    struct node_options stranger = west;
    stranger.credentials = papers_from(authority, "north")->credentials;
    stranger.epoch = 9;
    start(simulation, 0, WEST_DIALS, papers_from(authority, "east"));
    simulation_start(simulation, 1, west);
    simulate_until(simulation, 100 * MILLISECOND, both_up(simulation));
    simulation_start(simulation, 2, stranger);
    simulation_run(simulation, 5 * SECOND);
    assert_never_disturbed(simulation);
    assert_contains(node_problem(&simulation->nodes[2]).text, "names another node");
    node_kill(&simulation->nodes[1]);
    simulation_start(simulation, 1, west);
    simulate_until(simulation, 100 * MILLISECOND, both_up(simulation));
}

/* Plays node west by hand. Returns east's objection to a call whose handshake is for `signed_card`.
 */
static enum objection call_with(struct slice shown, struct slice signed_card)
{
    g_autoptr(simulation_handle) simulation = simulation_new(test_seed());
    struct node *east = start(simulation, 0, WEST_DIALS, papers_from(authority, "east"));
    struct node *west = simulation_start(simulation, 1, options_for(1, EAST_DIALS));
    west->frozen = true; /* Its packets wait to be read here. */
    struct error error;
    g_autofree struct connection_host *host = g_new0(struct connection_host, 1);
    g_autoptr(GPtrArray) lanes = g_ptr_array_new();
    host->tls = tls_new(PROTOCOL_RANGE, papers_from(authority, "west")->credentials, &error);
    tls_refresh(host->tls);
    host->outbox.port = &west->port;
    struct tls_terms terms = {.card_digest = card_digest(signed_card), .peer = "east"};
    struct connection *connection =
        connection_dial(&(struct connection_options){host, lanes, NULL, 1, terms},
                        &east->port.address, shown, simulation->now);
    for (unsigned turn = 0; turn < 50; turn++) {
        const struct datagram *datagram = NULL;
        while (west->port.operations->receive(&west->port, simulation->now, &datagram) > 0)
            connection_receive(connection, datagram, simulation->now);
        connection_poll(connection, true, simulation->now);
        outbox_flush(&host->outbox, simulation->now);
        simulation_run(simulation, MILLISECOND);
    }
    enum objection objection = connection_state(connection)->peer_objection;
    cr_assert_eq(streams_heard(connection_state(connection)->streams), objection == OBJECTION_NONE);
    connection_close(connection, simulation->now);
    tls_free(host->tls);
    return objection;
}

Test(certificates, a_card_that_is_changed_on_its_way_is_refused)
{
    struct card card = {
        .protocols = PROTOCOL_RANGE, .cluster = "shop", .from = "west", .to = "east"};
    struct buffer sent = {0};
    struct buffer changed = {0};
    card_write(&card, NULL, &sent);
    card.epoch = 9;
    card_write(&card, NULL, &changed);
    cr_assert_eq(call_with(buffer_slice(&sent), buffer_slice(&sent)), OBJECTION_NONE);
    cr_assert_eq(call_with(buffer_slice(&changed), buffer_slice(&sent)), OBJECTION_ALTERED_CARD);
    buffer_free(&sent);
    buffer_free(&changed);
}

Test(certificates, garbage_and_replays_never_disturb_a_working_link)
{
    g_autoptr(GPtrArray) recording = g_ptr_array_new_with_free_func((GDestroyNotify)g_bytes_unref);
    g_autoptr(simulation_handle) simulation =
        start_pair(BOTH_DIAL, papers_from(authority, "east"), papers_from(authority, "west"));
    simulation->recording = recording;
    simulation_run(simulation, SECOND);
    simulation->recording = NULL;
    for (unsigned round = 0; round < (test_full() ? 100000U : 4000U); round++) {
        simulation_inject_garbage(simulation, recording);
        simulation_run(simulation, 2 * MILLISECOND);
    }
    simulation_run(simulation, 10 * SECOND);
    assert_never_disturbed(simulation);
}

/* ---- Changes ---- */

Test(certificates, certificates_and_the_authority_are_rotated_with_no_problem_shown)
{
    for (unsigned dialling = EAST_DIALS; dialling <= BOTH_DIAL; dialling++) {
        const struct minted *next = mint(.common_name = "shop", .is_authority = true);
        const struct papers *papers[] = {papers_from(authority, "east"),
                                         papers_from(authority, "west")};
        g_autoptr(simulation_handle) simulation = link_pair(dialling, papers[0], papers[1]);
        for (unsigned step = 0; step < 6; step++) {
            const struct papers *own = papers[step % 2];
            if (step / 2 == 1)
                papers_install(own, mint(.dns_name = own->files.node, .issuer = next));
            else
                papers_change(own, own->files.authority,
                              joined(step < 2 ? authority->text : "", next->text));
            simulation_run(simulation, 2 * SECOND);
            cr_assert(both_up(simulation));
            /* The connection that the old certificates made lasts until their CA is removed. */
            cr_assert_eq(node_connections(&simulation->nodes[0]), step < 4 ? 1 : 2);
        }
    }
    cr_assert_eq(log_count("link_stopped") + log_count("link_retrying") + log_count("_refused"), 0);
}

Test(certificates, a_new_list_ends_a_connection_even_if_its_successor_is_overdue)
{
    for (unsigned dialling = EAST_DIALS; dialling <= BOTH_DIAL; dialling++) {
        const struct minted *own = mint(.dns_name = "west", .issuer = authority);
        const struct papers *east =
            papers_new("east", mint(.dns_name = "east", .issuer = authority), authority->text,
                       mint_list(authority, NULL, DAY));
        g_autoptr(simulation_handle) simulation =
            link_pair(dialling, east, papers_new("west", own, authority->text, NULL));
        papers_change(east, east->files.revoked, mint_list(authority, own, -DAY));
        simulate_until(simulation, 300 * MILLISECOND, !node_is_up(&simulation->nodes[0]));
        assert_refused(simulation, 1, "is revoked");
    }
}

Test(certificates, removing_a_ca_ends_a_connection_though_its_list_is_left_behind)
{
    const struct minted *other = mint(.common_name = "other", .is_authority = true);
    const char *both = joined(authority->text, other->text);
    const struct papers *east = papers_new("east", mint(.dns_name = "east", .issuer = authority),
                                           both, mint_list(other, NULL, DAY));
    const struct papers *west =
        papers_new("west", mint(.dns_name = "west", .issuer = other), both, NULL);
    g_autoptr(simulation_handle) simulation = link_pair(BOTH_DIAL, east, west);
    papers_change(east, east->files.authority, authority->text);
    cr_assert_eq(log_count("authority_faulty: CRL 1"), 1);
    assert_refused(simulation, 1, "was not issued by");
}

Test(certificates, an_expiry_ends_a_connection)
{
    const struct papers *east = papers_from(authority, "east");
    const struct minted *own = mint(.dns_name = "west", .issuer = authority, .ends = 4);
    const struct papers *west = papers_new("west", own, authority->text, NULL);
    g_autoptr(simulation_handle) simulation = link_pair(BOTH_DIAL, east, west);
    while (time(NULL) <= gnutls_x509_crt_get_expiration_time(own->certificate))
        g_usleep(50000);
    assert_refused(simulation, 1, "has expired");
    credentials_look(west->credentials);
    cr_assert_eq(log_count("certificate_invalid"), 1);
}
