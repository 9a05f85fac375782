/* SPDX-License-Identifier: Apache-2.0 */
/* HTTP/1: a connection has one stream at a time. The gateway reads a request
 * only to see when it is worth a worker. The child says where it ended. */
#ifndef AKA_GATEWAY_HTTP1_H
#define AKA_GATEWAY_HTTP1_H

#include "gateway/connection.h"

extern const struct aka_protocol aka_http1;

#endif
