#include "dataplane/quic/objection.h"

#include <assert.h>
#include <stddef.h>

/* Each follows the words "the certificate". */
static const char *const faults[OBJECTION_COUNT] = {
    [OBJECTION_UNUSABLE] = "could not be used for TLS 1.3; issue one for an ECDSA P-256, Ed25519 "
                           "or RSA key",
    [OBJECTION_UNTRUSTED] = "was not issued by a CA in `authority`; add its CA to that file on "
                            "every machine, or issue one from a CA that is there",
    [OBJECTION_EXPIRED] = "has expired, or its CA has; issue a new one, or correct the machines' "
                          "clocks",
    [OBJECTION_PREMATURE] = "is not valid yet; correct the machines' clocks, or issue one that is "
                            "valid now",
    [OBJECTION_REVOKED] = "is revoked; issue a new one, for a new private key",
    [OBJECTION_MISNAMED] = "names another node; give the node its own `certificate`, with the "
                           "node's name as a DNS subjectAltName",
    [OBJECTION_WEAK] = "rests on a weak key or digest; issue one with SHA-256, and ECDSA P-256 or "
                       "RSA of 2048 bits or more",
    [OBJECTION_UNFIT] = "is for other uses; issue one that allows digitalSignature, serverAuth "
                        "and clientAuth",
    [OBJECTION_AUTHORITY] = "is a CA's, which could make one for any node; revoke it, and issue "
                            "one with basicConstraints CA:FALSE",
    [OBJECTION_ALTERED_CARD] = "came in a call that was altered on its way; find what rewrites "
                               "packets between the machines",
    [OBJECTION_LAPSED] = "is no longer accepted; issue a new one",
};

static const char second_process_fix[] =
    "stop one of the two processes, or give each a [node] of its own";

static const char *fault_of(enum objection objection)
{
    assert(objection < OBJECTION_COUNT && faults[objection] != NULL);
    return faults[objection];
}

bool objection_made(enum objection objection, const char *peer, struct error *error)
{
    if (objection == OBJECTION_SECOND_PROCESS)
        return fail(error, ERROR_OPERATOR,
                    "a second process claims to be node %s, while the first still answers; %s",
                    peer, second_process_fix);
    return fail(error, ERROR_OPERATOR, "the certificate of node %s %s", peer, fault_of(objection));
}

bool objection_heard(enum objection objection, const char *peer, struct error *error)
{
    if (objection == OBJECTION_SECOND_PROCESS)
        return fail(error, ERROR_OPERATOR,
                    "node %s refuses this process, since it has a link with another that runs "
                    "under the same name; %s",
                    peer, second_process_fix);
    return fail(error, ERROR_OPERATOR, "node %s refuses this node's certificate, which %s", peer,
                fault_of(objection));
}

bool objection_foreseen(enum objection objection, const char *node, const char *path,
                        struct error *error)
{
    return fail(error, ERROR_OPERATOR, "the certificate of node %s in %s %s", node, path,
                fault_of(objection));
}
