/* SPDX-License-Identifier: Apache-2.0 */
/* What mod_ssl decrypts. */
#ifndef AKA_PLAINTEXT_H
#define AKA_PLAINTEXT_H

#include <stddef.h>

/* Gets a client's bytes, once each, on the thread that read them. */
typedef void aka_plaintext_fn(const void *bytes, size_t length);

/* `ssl_module` is mod_ssl's module record, or NULL if it is not loaded. A
 * restart loads it afresh, so each child calls this before it serves. If the
 * plaintext is out of reach, `receive` is never called. */
void aka_plaintext_follow(const void *ssl_module, aka_plaintext_fn *receive);

#endif
