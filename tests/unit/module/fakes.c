/* SPDX-License-Identifier: Apache-2.0 */
#include "fakes.h"

#include <errno.h>
#include <strings.h>

#include <http_connection.h>
#include <util_cfgtree.h>

struct unit_server fake_server;
struct aka_child aka_child;
module adaptive_keepalive_module;
ap_directive_t *ap_conftree;

static apr_status_t (*cleanup)(void *);

void fake_start_child(uint32_t threads, const char *policy)
{
    unit_start(&fake_server, threads, AKA_SETTING_POLICY, policy);
    aka_child = (struct aka_child){.threads = threads};
    aka_child.process.group = fake_server.group;
}

void fake_stop_child(void)
{
    assert_int_equal(cleanup(NULL), APR_SUCCESS);
}

void fake_open(struct fake_conn *fake, unsigned traits, enum aka_place place)
{
    *fake = (struct fake_conn){.conn.c = &fake->c,
                               .conn.socket = (apr_socket_t *)fake,
                               .pair = loopback_pair()};
    unit_open(&fake->conn.core, &fake_server, fake->pair.server, 1,
              aka_now_us());
    unit_answer(&fake->conn.core, traits, place, aka_now_us());
}

uint64_t fake_counted(enum aka_counter counter)
{
    return fake_server.state.vhosts->counters[counter];
}

/* The rest of the module. */

uint32_t aka_buckets(void)
{
    return 1;
}

bool aka_child_is_stopping(void)
{
    return false;
}

void aka_direct_end_wait(struct aka_direct *conn, enum aka_poll_result outcome,
                         aka_us now_us)
{
    aka_connection_settle(
        &conn->core,
        outcome == AKA_POLL_TIMEOUT ? AKA_END_TIMEOUT : AKA_END_EARLY, now_us);
    aka_connection_enter(&conn->core, AKA_ENDED);
}

/* httpd and APR. */

void ap_log_error_(const char *file, int line, int module_index, int level,
                   apr_status_t status, const server_rec *s, const char *fmt,
                   ...)
{
    (void)module_index;
    (void)level;
    (void)s;
    fail_msg("%s:%d logged, with status %d: %s", file, line, status, fmt);
}

int ap_cstr_casecmp(const char *s1, const char *s2)
{
    return strcasecmp(s1, s2);
}

void apr_pool_pre_cleanup_register(apr_pool_t *p, const void *data,
                                   apr_status_t (*plain_cleanup)(void *))
{
    (void)p;
    (void)data;
    cleanup = plain_cleanup;
}

apr_status_t apr_os_sock_get(apr_os_sock_t *thesock, apr_socket_t *sock)
{
    *thesock = ((struct fake_conn *)sock)->pair.server;
    return APR_SUCCESS;
}
