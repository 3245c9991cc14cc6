/* Reading a node's certificate files, and reading them again. */
#include "tests/dataplane/quic/papers.h"
#include "tests/support/test.h"

static const struct minted *authority;
static const struct minted *own;
static struct papers *papers;

static void set_up(void)
{
    log_keep();
    authority = mint(.common_name = "shop", .is_authority = true);
    own = mint(.dns_name = "east", .issuer = authority);
    papers = papers_new("east", own, authority->text, mint_list(authority, NULL, DAY));
}

TestSuite(credentials, .init = set_up, .timeout = 300);

static gnutls_datum_t der_of(const struct minted *minted)
{
    gnutls_datum_t bytes;
    cr_assert_eq(gnutls_x509_crt_export2(minted->certificate, GNUTLS_X509_FMT_DER, &bytes), 0);
    return bytes;
}

static bool is_in_use(const struct minted *minted)
{
    struct credentials_view view = {0};
    credentials_update_view(papers->credentials, &view);
    const gnutls_datum_t *used = identity_chain(view.identity).certificates;
    gnutls_datum_t bytes = der_of(minted);
    bool is_same =
        slice_equal((struct slice){used->data, used->size}, (struct slice){bytes.data, bytes.size});
    gnutls_free(bytes.data);
    credentials_clear_view(&view);
    return is_same;
}

static enum objection objection_to_west(const struct minted *minted)
{
    struct credentials_view view = {0};
    credentials_update_view(papers->credentials, &view);
    gnutls_datum_t bytes = der_of(minted);
    struct ruling ruling = trust_judge(view.trust, (struct chain){&bytes, 1}, "west");
    gnutls_free(bytes.data);
    credentials_clear_view(&view);
    return ruling.objection;
}

static const char *first_half(const char *text)
{
    return scratch_keep(g_strndup(text, strlen(text) / 2));
}

Test(credentials, a_check_names_the_file_at_fault)
{
    const struct credential_files *files = &papers->files;
    const struct minted *namesake = mint(.common_name = "shop", .is_authority = true);
    const char *list = mint_list(authority, NULL, DAY);
    const char *cases[][3] = {
        {files->authority, "", "is empty, or is not PEM"},
        {files->authority, own->key_text, "is not a list of certificates"},
        {files->authority, joined(authority->text, own->text), "certificate 2 in `authority`"},
        {files->authority, joined(authority->text, first_half(namesake->text)), "is cut short"},
        {files->revoked, authority->text, "is not a list of CRLs"},
        {files->revoked, joined(list, mint_list(namesake, NULL, DAY)), "CRL 2 in `revoked`"},
        {files->revoked, mint_list(namesake, NULL, -DAY), "was signed by no CA"},
        {files->certificate, own->key_text, "must begin with the node's certificate"},
        {files->certificate, mint(.dns_name = "west", .issuer = authority, .key_of = own)->text,
         "names another node"},
        {files->certificate,
         mint(.dns_name = "east", .issuer = authority, .key_of = own,
              .usage = GNUTLS_KEY_KEY_AGREEMENT)
             ->text,
         "is for other uses"},
        {files->certificate,
         mint(.dns_name = "east", .issuer = authority, .key_of = own, .ballast = 350)->text,
         "or 16 KB"},
        {files->private_key, authority->key_text, "does not belong to `certificate`"},
        {files->private_key, NULL, "No such file"},
    };
    for (size_t index = 0; index < G_N_ELEMENTS(cases); index++) {
        struct error error;
        cr_assert(credentials_check(files, &error), "%s", error.text);
        const char *sound = file_text(cases[index][0]);
        unlink(cases[index][0]);
        if (cases[index][1] != NULL)
            papers_write(cases[index][0], cases[index][1]);
        cr_assert_not(credentials_check(files, &error), "%s", cases[index][2]);
        assert_contains(error.text, cases[index][2]);
        assert_contains(error.text, cases[index][0]);
        papers_write(cases[index][0], sound);
    }
    cr_assert_eq(log_count("\n"), 0);
}

Test(credentials, a_half_written_or_mismatched_pair_keeps_the_old_one_with_one_warning)
{
    const struct minted *next = mint(.dns_name = "east", .issuer = authority);
    papers_change(papers, papers->files.certificate, first_half(next->text));
    papers_settle(papers);
    cr_assert(is_in_use(own));
    cr_assert_eq(log_count("certificate_kept"), 1);
    papers_change(papers, papers->files.certificate, next->text);
    cr_assert(is_in_use(own));
    cr_assert_eq(log_count("does not belong to"), 1);
    papers_change(papers, papers->files.private_key, next->key_text);
    cr_assert(is_in_use(next));
    cr_assert_eq(log_count("certificate_changed"), 1);
}

Test(credentials, a_look_between_the_two_files_of_a_pair_raises_no_warning)
{
    const struct minted *next = mint(.dns_name = "east", .issuer = authority);
    papers_write(papers->files.certificate, next->text);
    credentials_look(papers->credentials);
    papers_change(papers, papers->files.private_key, next->key_text);
    cr_assert(is_in_use(next));
    cr_assert_eq(log_count("certificate_kept"), 0);
}

Test(credentials, a_new_certificate_waits_for_its_ca)
{
    const struct minted *other = mint(.common_name = "other", .is_authority = true);
    const struct minted *next = mint(.dns_name = "east", .issuer = other);
    papers_install(papers, next);
    cr_assert(is_in_use(own));
    cr_assert_eq(log_count("was not issued by a CA"), 1);
    papers_change(papers, papers->files.authority, joined(authority->text, other->text));
    cr_assert(is_in_use(next));
}

Test(credentials, the_last_two_weeks_bring_a_warning)
{
    papers_install(papers, mint(.dns_name = "east", .issuer = authority, .ends = 15L * DAY));
    cr_assert_eq(log_count("certificate_expiring"), 0);
    papers_install(papers, mint(.dns_name = "east", .issuer = authority, .ends = 13L * DAY));
    papers_settle(papers);
    cr_assert_eq(log_count("certificate_expiring"), 1);
}

Test(credentials, a_faulty_file_is_an_error_and_neither_undoes_nor_delays_a_revocation)
{
    const struct minted *first = mint(.dns_name = "west", .issuer = authority);
    const struct minted *second = mint(.dns_name = "west", .issuer = authority);
    const struct minted *third = mint(.dns_name = "west", .issuer = authority);
    const char *foreign = mint_list(mint(.is_authority = true), NULL, DAY);
    papers_write(papers->files.private_key, "");
    papers_change(papers, papers->files.revoked, mint_list(authority, first, DAY));
    papers_change(papers, papers->files.revoked,
                  joined(foreign, mint_list(authority, second, DAY)));
    papers_change(papers, papers->files.revoked, "");
    papers_change(papers, papers->files.authority, first_half(authority->text));
    cr_assert_eq(log_count("authority_faulty"), 3);
    cr_assert_eq(objection_to_west(first), OBJECTION_REVOKED);
    cr_assert_eq(objection_to_west(second), OBJECTION_REVOKED);
    cr_assert_eq(objection_to_west(third), OBJECTION_NONE);
    papers_change(papers, papers->files.revoked, mint_list(authority, third, DAY));
    cr_assert_eq(objection_to_west(first), OBJECTION_NONE);
    cr_assert_eq(objection_to_west(third), OBJECTION_REVOKED);
}

Test(credentials, a_list_revokes_only_what_its_own_ca_issued)
{
    const struct minted *namesake = mint(.common_name = "shop", .is_authority = true);
    const struct minted *revoked = mint(.dns_name = "west", .issuer = namesake, .serial = 7);
    papers_write(papers->files.authority, joined(authority->text, namesake->text));
    papers_change(papers, papers->files.revoked, mint_list(namesake, revoked, DAY));
    cr_assert_eq(objection_to_west(revoked), OBJECTION_REVOKED);
    cr_assert_eq(objection_to_west(mint(.dns_name = "west", .issuer = authority, .serial = 7)),
                 OBJECTION_NONE);
}

Test(credentials, a_revoked_ca_takes_its_certificates_along_though_it_is_in_the_bundle)
{
    const struct minted *middle =
        mint(.common_name = "middle", .is_authority = true, .issuer = authority);
    const struct minted *west = mint(.dns_name = "west", .issuer = middle);
    papers_change(papers, papers->files.authority, joined(authority->text, middle->text));
    cr_assert_eq(objection_to_west(west), OBJECTION_NONE);
    papers_change(papers, papers->files.revoked, mint_list(authority, middle, DAY));
    cr_assert_eq(objection_to_west(west), OBJECTION_REVOKED);
}

Test(credentials, an_expired_ca_vouches_for_nothing)
{
    const struct minted *old = mint(.common_name = "old", .is_authority = true, .ends = -60);
    papers_change(papers, papers->files.authority, joined(authority->text, old->text));
    cr_assert_eq(objection_to_west(mint(.dns_name = "west", .issuer = old)), OBJECTION_EXPIRED);
}
