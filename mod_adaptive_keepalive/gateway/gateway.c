/* SPDX-License-Identifier: Apache-2.0 */
#include "gateway/gateway.h"

#include <apr_strings.h>
#include <http_main.h>

/* Two beats missed, and then some. */
#define STALL_US (5 * AKA_BEAT_US / 2)

struct aka_gateway aka_gateway;

bool aka_gateway_has_room(uint32_t index)
{
    return !AKA_LOAD(&aka_gateways.slots.head->gateways[index].is_nearly_full)
           && aka_gateway_silence_us(index, aka_loop_now_us) <= STALL_US;
}

bool aka_gateways_have_room(void)
{
    for (uint32_t i = 0; i < aka_gateways.own_count; i++) {
        if (aka_gateway_has_room(aka_gateways.all[i].index)) {
            return true;
        }
    }
    return false;
}

/* httpd's log escapes the text. */
void aka_log_short_download(struct aka_str name, int64_t body_bytes,
                            int64_t lost_bytes)
{
    ap_log_error(APLOG_MARK, APLOG_NOTICE, 0, ap_server_conf,
                 "AKA0058: a download that was logged as whole has ended after "
                 "%" APR_INT64_T_FMT " of %" APR_INT64_T_FMT " bytes: %.*s",
                 aka_max(body_bytes - lost_bytes, 0), body_bytes,
                 (int)name.length, name.text);
}
