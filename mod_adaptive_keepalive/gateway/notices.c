/* SPDX-License-Identifier: Apache-2.0 */
#include "gateway/notices.h"

#include <sys/socket.h>

#include <apr_strings.h>
#include <http_main.h>

#define NOTICE_MAX (AKA_REQUEST_NAME_MAX + 128)

static bool is_started;

/* httpd's log escapes the text. */
static void write_to_log(const char *text, size_t length)
{
    ap_log_error(APLOG_MARK, APLOG_NOTICE, 0, ap_server_conf, "%.*s",
                 (int)length, text);
}

static void on_notices(struct aka_source *source, uint32_t events)
{
    char text[NOTICE_MAX];
    ssize_t length;

    (void)source;
    (void)events;
    while (!aka_gateway_is_draining()
           && (length = recv(aka_gateways.notices[0], text, sizeof text, 0))
                  > 0) {
        write_to_log(text, (size_t)length);
    }
}

bool aka_notices_start(void)
{
    static struct aka_source source = {.on_event = on_notices};

    is_started =
        aka_loop_watch(&source, aka_gateways.notices[0], EPOLLIN | EPOLLET);
    return is_started;
}

void aka_notices_stop(void)
{
    is_started = false;
}

static bool has_successor(void)
{
    return is_started && aka_gateway_is_draining()
           && aka_generation_latest_phase(aka_gateways.slots.head)
                  != AKA_PHASE_DRAINING;
}

void aka_log_short_download(struct aka_str name, int64_t body_bytes,
                            int64_t lost_bytes)
{
    char text[NOTICE_MAX];
    size_t length = (size_t)apr_snprintf(
        text, sizeof text,
        "AKA0058: a download that was logged as whole has ended after "
        "%" APR_INT64_T_FMT " of %" APR_INT64_T_FMT " bytes: %.*s",
        aka_max(body_bytes - lost_bytes, 0), body_bytes, (int)name.length,
        name.text);

    if (!has_successor()
        || send(aka_gateways.notices[1], text, length, MSG_NOSIGNAL) < 0) {
        write_to_log(text, length);
    }
}
