/* SPDX-License-Identifier: Apache-2.0 */
/* The server's side of a finished TLS handshake, made by a handshake with
 * ourselves. It never carries data. Its version, and whether it was resumed,
 * are all that OpenSSL does not let us change afterwards. */
#ifndef AKA_CHILD_BLANK_SSL_H
#define AKA_CHILD_BLANK_SSL_H

#include <stdbool.h>

#include <openssl/ssl.h>

/* There is one of each kind, which lasts. NULL if it cannot be made. */
SSL *aka_blank_ssl(int version, bool is_resumed);

#endif
