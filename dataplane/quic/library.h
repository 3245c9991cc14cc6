/* ngtcp2, in the words of its 1.x releases. All that differs in Debian 12's 0.12 is here. */
#pragma once

#include <ngtcp2/ngtcp2.h>
#include <ngtcp2/ngtcp2_crypto.h>
#include <ngtcp2/ngtcp2_crypto_gnutls.h>

#include "dataplane/base/bytes.h"

struct path_estimate {
    uint64_t round_trip;
    double pacing_rate; /* In bytes a nanosecond; 0 if unknown. */
};

#if NGTCP2_VERSION_NUM >= 0x010000

static inline struct slice library_token(const ngtcp2_pkt_hd *header)
{
    return (struct slice){header->token, header->tokenlen};
}

static inline void library_set_token(ngtcp2_settings *settings, struct slice token)
{
    settings->token = token.bytes;
    settings->tokenlen = token.size;
}

static inline void library_set_original_id(ngtcp2_transport_params *parameters, ngtcp2_cid id)
{
    parameters->original_dcid = id;
    parameters->original_dcid_present = 1;
}

static inline ngtcp2_ccerr library_close_reason(ngtcp2_conn *quic)
{
    return *ngtcp2_conn_get_ccerr(quic);
}

/* It keeps its pacing rate to itself, and aborts if it is ever told a time that is yet to come. */
static inline struct path_estimate library_estimate(ngtcp2_conn *quic)
{
    ngtcp2_conn_info information;
    ngtcp2_conn_get_conn_info(quic, &information);
    return (struct path_estimate){information.smoothed_rtt, 0};
}

#else

/* What 0.12 itself calls BBR is the first version. */
#define NGTCP2_CC_ALGO_BBR NGTCP2_CC_ALGO_BBR2
#define ngtcp2_ccerr ngtcp2_connection_close_error
#define ngtcp2_ccerr_default ngtcp2_connection_close_error_default

static inline struct slice library_token(const ngtcp2_pkt_hd *header)
{
    return (struct slice){header->token.base, header->token.len};
}

static inline void library_set_token(ngtcp2_settings *settings, struct slice token)
{
    settings->token = (ngtcp2_vec){(uint8_t *)token.bytes, token.size};
}

static inline void library_set_original_id(ngtcp2_transport_params *parameters, ngtcp2_cid id)
{
    parameters->original_dcid = id;
}

static inline ngtcp2_ccerr library_close_reason(ngtcp2_conn *quic)
{
    ngtcp2_ccerr reason;
    ngtcp2_conn_get_connection_close_error(quic, &reason);
    return reason;
}

static inline struct path_estimate library_estimate(ngtcp2_conn *quic)
{
    ngtcp2_conn_stat statistics;
    ngtcp2_conn_get_conn_stat(quic, &statistics);
    return (struct path_estimate){statistics.smoothed_rtt, statistics.pacing_rate};
}

#endif
