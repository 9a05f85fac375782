/* mod_adaptive_keepalive: sets each connection's keep-alive timeout from the
 * gaps between requests and from how short of workers the server is.
 *
 * The core decides. The files here tell it what httpd is doing, and carry out
 * its answers. */
#include "connection.h"

static void register_hooks(apr_pool_t *p)
{
    (void)p;
    aka_config_register();
    aka_startup_register();
    aka_connection_register();
    aka_input_register();
    aka_response_register();
    aka_promise_register();
    aka_event_register();
    aka_status_register();
}

module AP_MODULE_DECLARE_DATA adaptive_keepalive_module = {
    STANDARD20_MODULE_STUFF,
    .create_server_config = aka_config_create,
    .merge_server_config = aka_config_merge,
    .cmds = aka_directives,
    .register_hooks = register_hooks,
};
