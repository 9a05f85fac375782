/* SPDX-License-Identifier: Apache-2.0 */
/* Corrections to the access log, which must not be lost. A graceful restart
 * ends an old gateway's piped ErrorLog, or leaves it with a rotated file. So it
 * passes them to the newest gateways, which write them to theirs. */
#ifndef AKA_GATEWAY_NOTICES_H
#define AKA_GATEWAY_NOTICES_H

#include "gateway/gateway.h"

bool aka_notices_start(void);

/* At a stop or a hard restart, no gateway is left to pass them to. */
void aka_notices_stop(void);

/* For a download that the access log has as whole. `name` is a child's text. */
void aka_log_short_download(struct aka_str name, int64_t body_bytes,
                            int64_t lost_bytes);

#endif
