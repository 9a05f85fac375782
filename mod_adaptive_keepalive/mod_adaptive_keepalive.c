/* SPDX-License-Identifier: Apache-2.0 */
/* mod_adaptive_keepalive: keeps idle connections from holding the workers
 * and the memory that requests need.
 *
 * The core decides. The files here tell it what httpd is doing, and carry out
 * its answers. */
#include "child/exchange.h"
#include "common/ssl.h"
#include "event/event.h"
#include "gateway/http2.h"
#include "gateway/process.h"
#include "startup.h"
#include "top.h"

static void register_hooks(apr_pool_t *p)
{
    (void)p;
    aka_config_register();
    aka_startup_register();
    aka_child_register();
    aka_direct_register();
    aka_http2_register();
    aka_input_register();
    aka_response_register();
    aka_keep_alive_header_register();
    aka_event_register();
    aka_ssl_register();
    aka_work_register();
    aka_supervisor_register();
    aka_http2_offer_register();
    aka_monitor_register();
    aka_status_register();
    aka_top_register();
}

module AP_MODULE_DECLARE_DATA adaptive_keepalive_module = {
    STANDARD20_MODULE_STUFF,
    .create_server_config = aka_config_create,
    .merge_server_config = aka_config_merge,
    .cmds = aka_directives,
    .register_hooks = register_hooks,
};
