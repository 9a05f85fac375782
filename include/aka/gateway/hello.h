/* SPDX-License-Identifier: Apache-2.0 */
/* A look at the start of a TLS connection, before any state is spent on it.
 * OpenSSL reads the same bytes again, and only its result counts. */
#ifndef AKA_HELLO_H
#define AKA_HELLO_H

#include "aka/str.h"

struct aka_hello {
    /* It is unfinished if this is more than has come. Whatever is no
     * ClientHello needs no more bytes. */
    size_t needed_bytes;

    /* Known only of a whole one in a single record, and otherwise false. */
    bool lacks_server_name;
    bool lacks_tls_1_3;
};

struct aka_hello aka_hello_read(struct aka_str bytes);

#endif
